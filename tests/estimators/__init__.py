"""Tests of `gpugbdt.estimators`."""
