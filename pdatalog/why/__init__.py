"""Where a probability comes from: proofs, formulas, derivatives, and the weights that data supports."""
