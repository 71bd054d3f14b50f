# Runs a program unattended, and prints its stack at the first fatal signal. `suites/wrapper.py`
# reads the lines around the stack, and the exit status, which is 128 + N after signal N.
set disable-randomization off
set print thread-events off
set print inferior-events off
unset environment LINES
unset environment COLUMNS
handle all nostop noprint pass
tcatch signal SIGSEGV SIGBUS SIGABRT SIGFPE SIGILL SIGSYS
commands
  silent
  echo \n[ringcheck] stack of the crash\n
  backtrace 40
  echo [ringcheck] end of the stack\n
  continue
end
run
quit $_isvoid($_exitcode) ? 128 + $_exitsignal : $_exitcode
