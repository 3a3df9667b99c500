"""Answers and intervals from how far independent islands scatter."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pdatalog.common.arrays import Array
from pdatalog.infer.annealing.stratum import Stratum
from pdatalog.infer.annealing.vectors import WORLDS
from pdatalog.infer.sampling import RISK

# The scatter of fewer islands says too little; and if they are worth under this share of their number, a few
# of them carry the answer, and a heavier one is probably still to come.
_LEAST_WORTH, _LEAST_WORTH_SHARE = 4, 0.25
# A stratum with less than this share of the weight is too light to mislead.
_LIGHT = 1e-4


class Estimate(NamedTuple):
    shares: Array
    half_widths: Array
    log_evidence: float
    # The half-width of the evidence's interval, relative to its probability.
    spread: float
    # For each stratum, the number of equal islands that its own are worth; infinite if it is too light to matter.
    worths: Array
    is_credible: bool
    # For each stratum, what it adds to the square of the widest interval, and to that of the spread.
    doubts: Array


def pooled(strata: list[Stratum], missed: float) -> Estimate | None:
    """None unless some island has found a world. `missed` is the share of the weight that the islands do not reach."""
    peak = max(max(stratum.logs, default=-math.inf) for stratum in strata)
    if peak == -math.inf or not all(stratum.logs for stratum in strata):
        return None
    # An island's say in its stratum's mean grows with its length.
    says = [np.divide(stratum.lengths, sum(stratum.lengths)) for stratum in strata]
    masses = [np.exp(np.subtract(stratum.logs, peak)) for stratum in strata]
    total = sum(say @ mass for say, mass in zip(says, masses))
    mean: Array = (
        np.add.reduce([(say * mass) @ np.array(stratum.shares) for say, mass, stratum in zip(says, masses, strata)])
        / total
    )

    squares, unseen, worths, is_credible = [], missed, [], True
    for say, mass, stratum in zip(says, masses, strata):
        weights = say * mass / total
        share = weights.sum()
        worth = 1 / np.square(weights / share).sum() if share else 1.0
        worths.append(math.inf if 0 < share < _LIGHT else worth)
        is_credible &= worths[-1] >= max(_LEAST_WORTH, _LEAST_WORTH_SHARE / np.square(say).sum())
        # To first order the error is a mean of these, one for each island. The last column is the evidence's.
        errors = (mass / total)[:, None] * np.column_stack([np.array(stratum.shares) - mean, np.ones(len(mass))])
        freedom = max(worth - 1, 1)
        variances = np.square(say) @ np.square(errors - say @ errors) * (freedom + 1) / freedom
        squares.append(stdtrit(freedom, RISK / 2) ** 2 * variances)
        # No scatter shows what no world had: the rule of three, counting each world once.
        unseen += share * -math.log(RISK) / (WORLDS * worth)
    widths = np.sqrt(np.sum(squares, axis=0))
    doubts = np.array([(own[:-1].max(initial=0), own[-1]) for own in squares])
    return Estimate(
        mean, widths[:-1] + unseen, peak + math.log(total), widths[-1] + missed, np.array(worths), is_credible, doubts
    )
