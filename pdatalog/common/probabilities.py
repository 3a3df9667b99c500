"""How likely some answers are, and by which method that was found."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array

EXACT, BOUNDS, SAMPLE, ANNEAL = range(4)
METHOD_NAMES = ("exact", "bounds", "sample", "anneal")


class Probabilities(NamedTuple):
    """If every answer is exact, the three columns of numbers are one array."""

    probability: Array
    lower: Array
    upper: Array
    method: Array

    def take(self, rows: Array | slice) -> Probabilities:
        probability = self.probability[rows]
        lower, upper = (probability if end is self.probability else end[rows] for end in (self.lower, self.upper))
        return Probabilities(probability, lower, upper, self.method[rows])


# Rounding must not drop an answer that is exactly at the threshold.
THRESHOLD_SLACK = 1 - 1e-9

# Doubles carry noise in their last digits; without it, equal answers tie.
_SIGNIFICANT_DIGITS = 14


def rounded(probabilities: Array) -> Array:
    """To the nearest decimal with `_SIGNIFICANT_DIGITS` digits."""
    result = probabilities.clip(0, 1)
    with np.errstate(divide="ignore"):
        places = _SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(result))
    # Powers of ten are exact in a double only this far.
    usual = places <= 22
    scales = 10.0 ** places[usual]
    result[usual] = np.rint(result[usual] * scales) / scales
    tiny = ~usual & (result > 0)
    result[tiny] = [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in result[tiny].tolist()]
    return result
