"""Tests of `gpugbdt.plot`."""
