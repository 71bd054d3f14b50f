"""One rank as a script sees it: its variables, the library's functions and the helpers."""

import ctypes
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from ctypes import byref, c_int64
from typing import Any

from ringcheck.programs.script import Address, Argument, Instruction, Numbers, Reference
from ringcheck.ranks.engine.backend import EngineError
from ringcheck.ranks.engine.identity import Function

_ITEMS: dict[str, Any] = {
    "int": ctypes.c_int,
    "MPI_Count": ctypes.c_int64,
    "MPI_Aint": ctypes.c_ssize_t,
    **{f"uint{bits}_t": getattr(ctypes, f"c_uint{bits}") for bits in (8, 16, 32, 64)},
}


class ScriptedRank(ABC):
    """Each public method of a subclass that is not declared here is a helper for scripts.

    Every number and handle is passed as 64 bits. That suits an int as well, since on the 64-bit
    little-endian machines that these libraries run on each argument has a slot of that size.
    """

    def __init__(self, number: int, constants: Mapping[str, int]) -> None:
        self.number = number
        self.variables: defaultdict[str, Any] = defaultdict(c_int64)
        self.variables |= {name: c_int64(value) for name, value in constants.items()}
        self.arrays: dict[Numbers, Any] = {}  # which the library may use until the step ends

    @abstractmethod
    def function(self, name: str) -> Function: ...

    @abstractmethod
    def error(self, function: str, status: int) -> EngineError: ...

    @abstractmethod
    def select(self) -> None:
        """Makes this rank's device the current one."""

    @abstractmethod
    def gpu_bytes(self) -> int:
        """Returns a number that rises with the use of GPU memory."""

    @abstractmethod
    def host_memory(self) -> int:
        """Returns the address at which the step's buffers are filled and compared."""

    def follow(self, instruction: Instruction) -> None:
        name, arguments, is_helper = instruction
        if is_helper:
            getattr(self, name)(*arguments)
        elif status := self.function(name)(*map(self._value_of, arguments)):
            raise self.error(name, status)

    def _value_of(self, argument: Argument) -> Any:
        if isinstance(argument, str):
            return self.variables[argument]
        if isinstance(argument, int):
            return c_int64(argument)
        if isinstance(argument, Address):
            return c_int64(self.variables["memory"].value + argument.offset)
        if isinstance(argument, Reference):
            return byref(self.variables[argument.variable])
        if argument not in self.arrays:
            self.arrays[argument] = (_ITEMS[argument.type] * len(argument.items))(*argument.items)
        return self.arrays[argument]
