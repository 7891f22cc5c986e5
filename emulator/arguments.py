"""Checks a launch's arguments against the kernel's parameters, which CuPy does not do."""

import numpy as np

# By the names that g++ prints.
_DTYPES = {
    "bool": np.bool_,
    "char": np.int8,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short int": np.int16,
    "short unsigned int": np.uint16,
    "int": np.int32,
    "unsigned int": np.uint32,
    "long int": np.int64,
    "long unsigned int": np.uint64,
    "long long int": np.int64,
    "long long unsigned int": np.uint64,
    "float": np.float32,
    "double": np.float64,
}


class Parameter:
    def __init__(self, kind, size):
        self.kind = kind
        self.size = size
        self.is_pointer = "*" in kind
        target = [word for word in kind.split("*")[0].split() if word not in ("const", "volatile")]
        self.dtype = _DTYPES.get(" ".join(target)) if kind.count("*") < 2 else np.uint64
        """None for a struct, a vector or void: a pointer to one of those takes any array."""

    def objection(self, argument):
        """Why the argument does not fit, or None if it does."""
        if not isinstance(argument, np.ndarray | np.generic):
            return f"a Python {type(argument).__name__}"
        if isinstance(argument, np.ndarray) != self.is_pointer:
            return f"a {argument.dtype} scalar" if self.is_pointer else "an array"
        if self.dtype and argument.dtype != self.dtype:
            return f"an array of {argument.dtype}" if self.is_pointer else f"a {argument.dtype} scalar"
        if self.is_pointer:
            if not argument.flags.c_contiguous:
                return "an array that is not C-contiguous"
            if not argument.flags.writeable and not self.kind.startswith("const "):
                return "a read-only array"
        elif not self.dtype and not isinstance(argument, np.void):
            return f"a {argument.dtype} scalar"
        elif argument.nbytes != self.size:
            return f"a struct of {argument.nbytes} bytes, not {self.size}"
        return None


def pack_arguments(kernel, parameters, arguments):
    """The bytes that each parameter receives."""
    if len(arguments) != len(parameters):
        raise TypeError(f"{kernel} takes {len(parameters)} arguments, but got {len(arguments)}")
    values = []
    for place, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
        if objection := parameter.objection(argument):
            raise TypeError(f"{kernel}: argument {place} is declared {parameter.kind}, but got {objection}")
        values.append((np.uint64(argument.ctypes.data) if parameter.is_pointer else argument).tobytes())
    return values


def frozen_value(argument):
    """What a graph keeps of an argument, less a struct's padding and an array's address."""
    if isinstance(argument, np.ndarray):
        return None
    if argument.dtype.names:
        return tuple(argument[field].tobytes() for field in argument.dtype.names)
    return argument.tobytes()
