"""Classifying a corpus with a program: the estimator, its saved form, and evaluation."""
