"""Variable elimination, with the sieve over levels for cycles."""
