"""Tests of `gpugbdt.backends`."""
