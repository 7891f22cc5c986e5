"""Tests of `gpugbdt.model`."""
