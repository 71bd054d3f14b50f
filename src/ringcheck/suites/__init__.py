"""Lists test suites, runs their tests in batches and accounts for every one.

`test`, `shmem` and `torch` turn a command's options into the `SuitesPlan` of `plan`. That plan
lists the tests, selects among them, and runs them in `batches`, or with `multirank` on several
ranks. The adapters in `frameworks` read each process's output and tell a `Watch` of `following`.
Last, `investigation` runs a few of the failures again.
"""
