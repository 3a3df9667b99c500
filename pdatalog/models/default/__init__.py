"""The default method: views that are weighed on held-out folds."""
