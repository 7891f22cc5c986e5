"""The primitives in plain array-API code. They keep no row lists and subtract no histograms."""
