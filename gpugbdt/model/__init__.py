"""A fitted model, apart from how it was trained."""
