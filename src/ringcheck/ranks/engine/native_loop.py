"""A loop in machine code that makes the calls of a table, with no Python between them.

A call through ctypes takes up to a microsecond, which is a large part of a small collective. The
loop is kept as bytes so that installing needs no compiler. A test assembles the listing.
"""

import ctypes
import mmap
import platform
from collections.abc import Callable
from functools import cache

# A row of the table has 16 words: the function, a mask for its status, the status that means busy,
# the status that stopped the loop, and the arguments.
ROW_WORDS, STATUS_WORD, MAX_ARGUMENTS = 16, 3, 12

# Takes the addresses of the first row and of the end, and returns that of the row where it stopped.
Loop = Callable[[int, int], int]

X86_64_LISTING = """
f30f1efa              endbr64
55                    push rbp            # a frame, so that a debugger can unwind through it
4889e5                mov rbp, rsp
53                    push rbx
4154                  push r12
4155                  push r13
4155                  push r13            # again, to align the stack
4889fb                mov rbx, rdi        # the row
4989f4                mov r12, rsi        # the end of the table
4c39e3        next:   cmp rbx, r12
734e                  jae done
41bd00010000          mov r13d, 256       # tries, while the function says that it is busy
ff7378        again:  push [rbx+120]      # twelve arguments, of which most go unused
ff7370                push [rbx+112]
ff7368                push [rbx+104]
ff7360                push [rbx+96]
ff7358                push [rbx+88]
ff7350                push [rbx+80]
4c8b4b48              mov r9, [rbx+72]
4c8b4340              mov r8, [rbx+64]
488b4b38              mov rcx, [rbx+56]
488b5330              mov rdx, [rbx+48]
488b7328              mov rsi, [rbx+40]
488b7b20              mov rdi, [rbx+32]
ff13                  call [rbx]
4883c430              add rsp, 48
234308                and eax, [rbx+8]    # the mask
7506                  jnz status
4883eb80              sub rbx, -128
ebba                  jmp next
894318        status: mov [rbx+24], eax
3b4310                cmp eax, [rbx+16]   # the status that means busy
7505                  jne done
41ffcd                dec r13d
75b8                  jnz again
4889d8        done:   mov rax, rbx
415d                  pop r13
415d                  pop r13
415c                  pop r12
5b                    pop rbx
5d                    pop rbp
c3                    ret
"""


def machine_code(listing: str) -> bytes:
    return bytes.fromhex("".join(line.split()[0] for line in listing.strip().splitlines()))


@cache
def native_loop() -> Loop | None:
    """Returns None on another processor, and where the system forbids code that a program made."""
    if platform.machine() != "x86_64":
        return None
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    page.write(machine_code(X86_64_LISTING))
    start = ctypes.c_char.from_buffer(page)
    if ctypes.CDLL(None).mprotect(ctypes.byref(start), len(page), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    loop = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 3)(ctypes.addressof(start))
    vars(loop)["page"] = start  # keeps it mapped
    return loop
