"""Checks on the machine code of the kernels, which need no GPU."""
