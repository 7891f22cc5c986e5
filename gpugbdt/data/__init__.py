"""From the user's table to bins: table -> schema -> edges -> binned table."""
