"""Proving an installation, and a GPU against the CPU."""
