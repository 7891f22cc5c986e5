"""From rows as users give them to checked examples, by the rules of each task."""
