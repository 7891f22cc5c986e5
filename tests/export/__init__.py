"""Tests of `gpugbdt.export`."""
