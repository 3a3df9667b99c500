"""Weights as functions of the parameters: formulas, gradients and learning."""
