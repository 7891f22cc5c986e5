"""Launchers for the kernels in `kernels/`."""
