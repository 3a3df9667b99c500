"""Answers and reports, and their writers."""
