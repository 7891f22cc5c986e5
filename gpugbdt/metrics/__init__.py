"""Metrics, worked out on the device from integer sums, so that every backend stops at the same round."""
