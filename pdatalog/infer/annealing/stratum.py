"""A part of the possible worlds, and the islands that have been run on it."""

import math
from bisect import bisect
from collections.abc import Iterator

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.fleet import FEWEST_ISLANDS, FEWEST_STEPS, Fleet
from pdatalog.infer.annealing.island import Island, hits
from pdatalog.infer.annealing.paths import helpful_outcomes, lifts, proof_lifts
from pdatalog.infer.problem import OutOfTime, TooHard

# The paths that are always tried, by the floors to which they lift; earlier ones are preferred.
_FLOORS = (0.02, 0.0, 0.5, 4.0)
# For an observation that no forward sample meets, the lowest of these floors at which so many worlds do.
_LADDER, _ENOUGH_HITS = np.geomspace(1e-3, 1e3, 64), 4
# The pilots get this share of the work, within limits on their steps and on their number for each path.
_SHARE_FOR_PILOTS, _PILOT_STEPS, _MOST_PILOTS = 0.06, (FEWEST_STEPS, 128), 3
# The least and the most counts for each step. The least still show what is stuck.
COUNTING = 0.125, 4.0
# Enough to show which mode an island is in.
FEW_COUNTS = 2
# A later path is taken only if its pilots' logarithms are higher by this much.
_CLEARLY_BETTER = 0.5
# So many islands tell whether their length will do, and which slots are stuck.
_SCOUTS = 4
# The variance of the islands' logarithms falls with their length. Above the first of these, longer ones are better
# value; above the second they are not worth keeping.
_HIGH_VARIANCE, _USELESS_VARIANCE = 0.5, 2.0
# If islands this long still disagree, the cause is more likely a mode that some of them miss.
_MOST_SCOUTING_STEPS = 1024
# Long islands are better value than short ones, once there are so many to tell the scatter.
_MANY_ISLANDS = 20
# Stands for the logarithm of an island that died, so that paths are ranked by their survivors first.
_DEAD = -1e12


class Stratum:
    """The worlds in which some literals hold besides the evidence. Raises ImpossibleEvidence if plainly none do."""

    def __init__(self, whole: Circuit, given: Array, fleet: Fleet) -> None:
        self.given, self._fleet = given, fleet
        self.circuit, self._log_given = whole.given(given)
        self.paths, self.special_paths = _paths(self.circuit, fleet.next_seed())
        self.path, self.steps = next(iter(self.paths)), 0
        self.counting = fleet.counting
        self.pilots: list[Island] = []
        self.scouts: list[Island] = []
        # For each island that counts: its steps, its logarithm of the evidence, and the queries' shares.
        self.lengths: list[int] = []
        self.logs: list[float] = []
        self.shares: list[Array] = []
        # The sum, over all islands so far, of each query's noise times the counts.
        self._noise, self._noisy = np.zeros(len(whole.queries)), 0

    def sail(self, paths: list[str], steps: int, counts: int) -> Iterator[Island]:
        """An island along each of these paths. They do not count towards the answers."""
        for island in self._fleet.run(self.circuit, [self.paths[path] for path in paths], steps, counts):
            yield island._replace(log_evidence=island.log_evidence + self._log_given)

    def scout(self) -> None:
        """Chooses a path, and lengthens the islands until they roughly agree."""
        paths = list({path.tobytes(): name for name, path in self.paths.items()}.values())
        work = _SHARE_FOR_PILOTS * self._fleet.work / len(paths)
        self.steps, limit = int(np.clip(work / 2, *_PILOT_STEPS)), min(_MOST_SCOUTING_STEPS, self._fleet.most_steps)
        variance = self._choose_path(paths, int(np.clip(work / self.steps, 2, _MOST_PILOTS)))
        # Where all depends on the lifts, the best path may show itself only at a greater length.
        while variance >= (2 * _USELESS_VARIANCE if self.special_paths else math.inf) and self.steps < limit:
            self.steps = min(4 * self.steps, limit)
            variance = self._choose_path(paths, 2)
        if all(pilot.log_evidence == -math.inf for pilot in self.pilots):
            raise TooHard("a world that fits the evidence, which may be impossible, as annealing finds none")
        self.steps = max(self.steps, min(2 * self.steps, _PILOT_STEPS[1], limit))
        while True:
            self._lengthen(variance, limit)
            self.scouts = self._extend(_SCOUTS)
            if (variance := self._variance()) <= 2 * _HIGH_VARIANCE or self.steps >= limit:
                break
        if max(self.logs[-_SCOUTS:]) == -math.inf:
            raise OutOfTime("longer runs of annealing, as few of them find a world that fits the evidence")

    def scout_more(self) -> None:
        if len(self.scouts) == _SCOUTS and 2 * self.steps < self._fleet.most_steps:
            self.scouts += self._extend(3 * _SCOUTS)

    def grow(self, islands: int) -> None:
        if (count := self.lengths.count(self.steps)) >= 2 * _SCOUTS:
            self._lengthen(self._variance(), self._fleet.most_steps)
            self._balance()
        if count >= _MANY_ISLANDS and self.steps == self.lengths[-1] and 4 * self.steps < self._fleet.most_steps:
            self.steps *= 2
        self._extend(islands)

    def _balance(self) -> None:
        """Counting longer removes only the counts' own noise; the rest of the scatter takes more islands."""
        if len(self.shares) >= 2 * _SCOUTS and (scatter := np.var(self.shares, axis=0, ddof=1)).any():
            widest = scatter.argmax()
            noise = self._noise[widest] / self._noisy
            rest = max(scatter[widest] - noise / (self.counting * self.steps), scatter[widest] / 4)
            most = self._fleet.work / FEWEST_ISLANDS / self.steps - 1
            self.counting = float(np.clip(min(math.sqrt(noise / (rest * self.steps)), most), *COUNTING))

    def _choose_path(self, paths: list[str], pilots: int) -> float:
        """The worse a path, the lower its usual estimate and the wider their scatter. Returns the best's variance."""
        self.pilots = list(self.sail(np.repeat(paths, pilots).tolist(), self.steps, FEW_COUNTS))
        logs = np.reshape([pilot.log_evidence for pilot in self.pilots], (len(paths), pilots))
        finite = logs.clip(min=_DEAD)
        scores = finite.mean(axis=1) - finite.std(axis=1) * np.isfinite(logs).all(axis=1)
        best = (scores >= scores.max() - _CLEARLY_BETTER).argmax()
        self.path = paths[best]
        return _variance_of(logs[best])

    def _extend(self, count: int) -> list[Island]:
        islands, counts = [], math.ceil(self.steps * self.counting)
        for island in self.sail([self.path] * count, self.steps, counts):
            islands.append(island)
            self._noise += island.noise * counts
            self._noisy += 1
            self.lengths.append(self.steps)
            self.logs.append(island.log_evidence)
            self.shares.append(island.shares[self.circuit.queries])
        return islands

    def _variance(self) -> float:
        return _variance_of(np.array(self.logs[self.lengths.index(self.steps) :]))

    def _lengthen(self, variance: float, limit: int) -> None:
        """If that is called for. The shorter islands are kept, unless they are useless."""
        if variance > _HIGH_VARIANCE and self.steps < limit:
            if variance > _USELESS_VARIANCE:
                del self.lengths[:], self.logs[:], self.shares[:]
            self.steps = min(self.steps * (2 if variance <= _USELESS_VARIANCE else 4), limit)


def _paths(circuit: Circuit, seed: tuple[int, int]) -> tuple[dict[str, Array], list[str]]:
    """The lifts of each path by its name, the preferred first; and those made for observations that are never met."""
    helpful = helpful_outcomes(circuit)
    paths = {f"floor {floor}": lifts(circuit, helpful, floor) for floor in _FLOORS}
    if not (unmet := hits(circuit, lifts(circuit, helpful, 0), seed) == 0).any():
        return paths, []

    def suffices(floor: float) -> bool:
        return hits(circuit, lifts(circuit, helpful, floor), seed)[unmet].min() >= _ENOUGH_HITS

    by_proofs, rung = {"proofs": proof_lifts(circuit, circuit.observations[unmet])}, bisect(_LADDER, 0, key=suffices)
    lowest = {"lowest": lifts(circuit, helpful, _LADDER[rung])} if rung < len(_LADDER) else {}
    return lowest | paths | by_proofs, [*lowest, *by_proofs]


def _variance_of(logs: Array) -> float:
    return float(logs.var(ddof=1)) if np.isfinite(logs).all() else math.inf
