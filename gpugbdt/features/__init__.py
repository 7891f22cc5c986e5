"""Columns that a model derives from the user's, for what trees cannot find by themselves."""
