"""From a user's container to blocks of floats."""
