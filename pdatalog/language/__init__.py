"""From program text to checked rules."""
