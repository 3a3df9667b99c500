"""From files and data frames to facts."""
