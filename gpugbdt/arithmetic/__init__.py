"""Exactly rounded arithmetic, which the CUDA headers repeat operation for operation."""
