"""The hot loops in Numba, on threads."""
