"""Comparisons with other libraries. Run each from the checkout, as `python -m bench.<name>`."""
