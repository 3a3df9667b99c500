"""`Program`: reads a program's files and data, and builds its engine."""
