"""The policy of a fit: defaults, folds, trials and blends, which decide what runs to make."""
