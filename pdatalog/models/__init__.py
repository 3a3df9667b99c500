"""Classifiers: feature rules as matrices, views of them, and relaxation labelling."""
