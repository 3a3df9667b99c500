"""The search for explanations that a stratum's islands miss.

The moves are local, so they cannot cross to an explanation that is far away, and a path loses one that matters only at
its end. Either leaves some slots *stuck*. A *probe* anneals with such a slot held at its other value, and so weighs
what lies there.
"""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.fleet import Fleet
from pdatalog.infer.annealing.island import Island
from pdatalog.infer.annealing.stratum import FEW_COUNTS, Stratum
from pdatalog.infer.problem import ImpossibleEvidence

# A slot is stuck if it changes in no more worlds than this share of those that hold its rarer value, and two besides.
_STUCK_SHARE, _STUCK_ANYWAY = 0.02, 2 / 512
# The islands miss a literal if it holds in fewer of their worlds than this.
_RARELY = 0.005
# An event explains the evidence if that makes it this many times as likely, and an atom is much read by so many rules.
_TELLING_RATIO, _MANY_READERS = 1.05, 8
# Of the suspects, so many are looked at; those that are plainly impossible are not probed.
_MOST_SUSPECTS = 48
# The probes of a stratum get this share of the work, within limits on their islands.
_SHARE_FOR_PROBES, _PROBE_ISLANDS = 0.04, (4, 24)
# A path distorts the odds of a switch with so many readers, or of an event this rare, beyond what resampling mends.
_READERS_OF_A_SWITCH, _RARE_CHANCE, _MOST_SWITCHES = 16, 1e-4, 2
# A probe must find this many times what the islands have seen, since it is noisy itself.
_CLEARLY_MORE = 4
# A few islands may lack a smaller share by chance, as their worlds descend from few ancestors.
_FEW_WORLDS = 0.1


class Verdict(NamedTuple):
    # A literal on which the stratum must be split, if any.
    split: int | None
    # What the probes found besides, as a share of the whole: too little to be worth a split.
    missed: float


def examine(stratum: Stratum, whole: Circuit, fleet: Fleet, log_others: float, negligible: float) -> Verdict:
    """`log_others` is the weight of the other strata, and `negligible` the share of the whole that may be missed."""
    living = [scout for scout in stratum.scouts if scout.log_evidence > -math.inf]
    log_own = float(np.median([scout.log_evidence for scout in living]))
    log_total = np.logaddexp(log_own, log_others)
    shares = _by_literal(np.mean([scout.shares for scout in living], axis=0))
    mobility = np.mean([scout.mobility for scout in living], axis=0).repeat(2)
    is_stuck = mobility <= _STUCK_SHARE * np.minimum(shares, 1 - shares) + _STUCK_ANYWAY
    is_stuck[2 * whole.component_starts[whole.informed_components] :] = False
    is_stuck[2 * whole.choice_starts[whole.informed_choices] : 2 * whole.events] = False
    readers = np.bincount(whole.plainest(whole.literals) >> 1, minlength=whole.slots).repeat(2)
    is_switch = readers >= _READERS_OF_A_SWITCH
    is_switch[: 2 * whole.events] |= _by_literal(stratum.circuit.chances[: whole.events]) < _RARE_CHANCE
    torn = np.where(is_stuck & is_switch, np.minimum(shares, 1 - shares), 0)
    if torn.max(initial=0) > _RARELY and len(stratum.given) < _MOST_SWITCHES:
        return Verdict(int(torn.argmax()), 0)

    witnessed = _witnessed(stratum.pilots, log_total)
    islands, missed = np.clip(_SHARE_FOR_PROBES * fleet.work / stratum.steps, *_PROBE_ISLANDS), 0.0
    for literals in _suspects(stratum.circuit, is_stuck, shares, readers, witnessed * (witnessed > negligible)):
        logs = _probe(stratum, whole, literals, fleet)
        found = math.exp(min(max(logs, default=-math.inf) - log_total, 0))
        if negligible < missed + found and found < _FEW_WORLDS:
            stratum.scout_more()
        seen = np.mean([_witnessed([scout], log_total)[literals].min() for scout in stratum.scouts])
        if found > _CLEARLY_MORE * seen and (missed := missed + found) > negligible:
            return Verdict(int(literals[0]), 0)
        if (islands := islands - len(logs)) <= 0:
            break
    return Verdict(None, missed)


def _probe(stratum: Stratum, whole: Circuit, literals: Array, fleet: Fleet) -> list[float]:
    """The logarithms of the weight where these literals hold too, by a few paths; none if that is plainly 0."""
    try:
        probe = Stratum(whole, np.append(stratum.given, literals), fleet)
    except ImpossibleEvidence:
        return []
    paths = [path for path in probe.paths if path == stratum.path or path in probe.special_paths] or list(probe.paths)
    return [island.log_evidence for island in probe.sail(paths, stratum.steps, FEW_COUNTS)]


def _by_literal(shares: Array) -> Array:
    return np.ravel([shares, 1 - shares], order="F")


def _witnessed(islands: list[Island], log_total: float) -> Array:
    """For each literal, the most weight that any of the islands gives it, as a share of the total."""
    return np.max([_by_literal(each.shares) * math.exp(min(each.log_evidence - log_total, 0)) for each in islands], 0)


def _suspects(circuit: Circuit, is_stuck: Array, shares: Array, readers: Array, witnessed: Array) -> Iterator[Array]:
    """Literals to probe, by turns from three rankings; and once, that none of the events that explain happens."""
    events, is_missed = circuit.events, is_stuck & (shares < _RARELY)
    priors = _by_literal(circuit.chances[:events])
    is_telling = is_stuck[: 2 * events] & (shares[: 2 * events] > np.maximum(_TELLING_RATIO * priors, _RARELY))
    surprise = np.zeros(len(shares))
    surprise[is_telling.nonzero()[0] ^ 1] = -np.log(priors[is_telling])

    explaining = is_telling.nonzero()[0]
    # Those that vary are the rival explanations that the islands know; a further one would do without them all.
    rivals = explaining[~is_missed[explaining ^ 1]]
    if len(rivals):
        yield rivals[np.argsort(-shares[rivals], kind="stable")] ^ 1
    is_open = is_missed & ~mask_of(circuit.observations ^ 1, len(shares))
    is_open[: 2 * events] &= priors > 0
    rankings = [
        circuit.plainest(np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores), _MOST_SUSPECTS)])
        for scores in (witnessed * is_open, readers * (readers >= _MANY_READERS) * is_open, surprise * is_open)
    ]
    in_turn = dict.fromkeys(literal for row in zip_longest(*rankings) for literal in row if literal is not None)
    yield from np.array(list(in_turn)[:_MOST_SUSPECTS], int)[:, None]
