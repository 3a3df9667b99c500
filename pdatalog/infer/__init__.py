"""From ground rules to probabilities."""
