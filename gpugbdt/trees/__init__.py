"""Growing one round of trees, on any backend."""
