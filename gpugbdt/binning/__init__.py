"""From blocks of floats to bins."""
