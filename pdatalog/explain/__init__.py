"""Why an answer holds or does not: proofs, failing goals, and a model's reasons."""
