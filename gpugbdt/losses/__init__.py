"""Losses, as small objects of array code."""
