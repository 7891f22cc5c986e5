"""The plain types that backends read."""
