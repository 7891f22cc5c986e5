"""From parameters and rows to a model: read, plan, bin, boost."""
