"""The boosting loop, on any backend."""
