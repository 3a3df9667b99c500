"""What doubles leave out. A weight stands for the shortest decimal that rounds to it, which is what was written."""

lazy from decimal import Context, Decimal

import numpy as np

from pdatalog.common.arrays import Array

# Below this, `1 - weight` has 14 right digits as it is.
NEAR_ONE = 0.99
# Powers of ten are exact in a double only this far.
_MOST_PLACES = 22
# Cuts a double into halves whose products are exact (Veltkamp).
SPLITTER = 2.0**27 + 1


def complement(weights: Array) -> Array:
    """One minus each weight as it was written: 1e-9 for 0.999999999, and not 9.99999972e-10."""
    rests = 1 - weights
    if (near := (weights > NEAR_ONE) & (weights < 1)).any():
        rest = rests[near]
        # Sixteen places tell all doubles near 1 apart.
        short, long = np.rint(rest * 1e15) / 1e15, np.rint(rest * 1e16) / 1e16
        rests[near] = np.where(1 - short == weights[near], short, long)
    return rests


def lost_complement(text: str) -> float | None:
    """One minus a numeral just below 1, if it has digits that `complement` cannot get back from its double."""
    if not NEAR_ONE < (weight := float(text)) <= 1 or len(text) <= len("0.") + 15:
        return None
    written = Decimal(text)
    rest = float(Context().subtract(1, written))
    # Some programs print a double with more digits than it has.
    printed = weight < 1 and Context(len(written.as_tuple().digits)).create_decimal(weight) == written
    return rest if rest > 0 and not printed and abs(complement(np.array([weight]))[0] - rest) > 1e-10 * rest else None


def residual(numbers: Array, digits: tuple[int, ...] = (15, 16, 17), divisor: int = 1) -> Array:
    """What each double lacks of the first decimal with one of these lengths that rounds to it; NaN if none does.

    With a `divisor` the decimals are divided by it.
    """
    found = np.where(numbers == np.rint(numbers), 0, np.nan)
    with np.errstate(all="ignore"):
        zeros = -1 - np.floor(np.log10(abs(numbers)))
        for length in digits:
            scale = divisor * 10.0 ** (zeros + length).clip(0, _MOST_PLACES)
            scaled = numbers * scale
            excess = (scaled - np.rint(scaled)) + product_error(numbers, scale, scaled)
            lacking = (np.rint(excess) - excess) / scale
            found = np.where(np.isnan(found) & (numbers + lacking == numbers), lacking, found)
    return found


def sum_error(left: Array, right: Array, total: Array) -> Array:
    """What rounding took from `left + right` (Knuth)."""
    taken = total - left
    return (left - (total - taken)) + (right - taken)


def product_error(left: Array, right: Array, product: Array) -> Array:
    """What rounding took from `left * right` (Dekker)."""
    left_high, right_high = (side * SPLITTER - (side * SPLITTER - side) for side in (left, right))
    left_low, right_low = left - left_high, right - right_high
    return ((left_high * right_high - product) + left_high * right_low + left_low * right_high) + left_low * right_low
