"""`python processes stack DEPTH PID` or `ras PORT PID`: a courier's questions, on its own host."""

import asyncio
import sys

import msgspec
import psutil

from ringcheck.host.processes.ras import ask_status
from ringcheck.host.processes.stacks import stack_of

question, number, process = sys.argv[1], int(sys.argv[2]), psutil.Process(int(sys.argv[3]))
if question == "ras":
    print(asyncio.run(ask_status(number)) or "", end="")
else:
    for _ in range(number):  # past ringcheck's own programs
        process = process.children()[0]
    sys.stdout.buffer.write(msgspec.json.encode(asyncio.run(stack_of(0, process))))
