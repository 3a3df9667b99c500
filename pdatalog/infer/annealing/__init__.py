"""Annealing."""
