"""One training from settled parameters: derive, plan, bin, and then the model."""
