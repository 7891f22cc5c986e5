"""CUDA source as C++ for g++. Only shared-memory declarations change, and every line keeps its number."""

import re

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r'extern "C"\s+__global__\s+void\s+(?:__launch_bounds__\(([^{;]*?)\)\s+)?(\w+)\s*\(')
_DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+) (\w+)\[\];")
_STATIC_SHARED = re.compile(r"(?:static )?__shared__ ((?:[^;{]|\{[^}]*\})+);")
_BRACKETED = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}")


def _without_comments(source):
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source)


def kernel_names(source):
    return [name for _, name in _KERNEL.findall(_without_comments(source))]


def _static_shared(match):
    bare, removed = match[1], 1
    while removed:
        bare, removed = _BRACKETED.subn("", bare)
    names = [re.findall(r"\w+", part)[-1] for part in re.sub(r"<.*>", " ", bare).split(",")]
    return f"static {match[1]};" + "".join(
        f" static emulator::Word {name}_claimed_by;"
        f" emulator::declare_shared(&{name}, sizeof {name}, {name}_claimed_by);"
        for name in names
    )


def translate(source, path):
    """C++ that exports `describe_<kernel>` and `launch_<kernel>`, and whose messages point into `path`."""
    source = _without_comments(source)
    kernels = _KERNEL.findall(source)
    source = _DYNAMIC_SHARED.sub(r"\1*& \2 = reinterpret_cast<\1*&>(emulator::dynamic_memory);", source)
    source = _STATIC_SHARED.sub(_static_shared, source).replace('extern "C"', "")
    lines = ['#include "intrinsics.h"', "namespace { namespace cuda {", f'#line 1 "{path}"', source]
    lines += [f"constexpr long long {name}_bounds[] = {{{bounds or 1024}}};" for bounds, name in kernels]
    lines += ["} }", '#include "scheduler.h"']
    for _, name in kernels:
        entry = f"emulator::Entry<cuda::{name}>"
        lines += [
            f'extern "C" int describe_{name}(emulator::Report report)',
            f"{{ {entry}::describe(report); return cuda::{name}_bounds[0]; }}",
            f'extern "C" const char* launch_{name}(void* request)',
            f"{{ return {entry}::run((emulator::Launch*)request); }}",
        ]
    return "\n".join(lines) + "\n"
