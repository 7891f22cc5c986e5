"""Three implementations of one set of primitives: the array-API reference, Numba and CUDA."""
