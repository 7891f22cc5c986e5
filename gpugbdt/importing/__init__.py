"""Estimators from the fitted models of other libraries."""
