"""All reductions in turn, from a problem down to its cores, and the way back from their answers."""

from collections.abc import Iterable

import numpy as np

from pdatalog.common.probabilities import BOUNDS
from pdatalog.infer.problem import Marginals, Problem
from pdatalog.infer.reduce.cores import Cores, cores_of
from pdatalog.infer.reduce.direct import Direct, find_direct
from pdatalog.infer.reduce.observations import narrowed
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import relevant

# A pass is repeated if it leaves less than this share of the size. The first few may gain little and yet enable
# much; later ones must gain more, or a long chain would take a pass for each link.
_PATIENT_PASSES, _PATIENT_SHARE, _IMPATIENT_SHARE = 6, 1 - 1e-4, 0.98


class Reduction:
    """Each pass can enable the next: fewer queries leave more events with a single reader."""

    def __init__(self, direct: Direct) -> None:
        self._passes = passes = [direct]
        self._whole: Problem | None = None
        self.cores: list[Cores] = []
        while len(direct.needs) or len(direct.problem.observed):
            rest = relevant(direct.problem._replace(queries=direct.needs))
            share = _IMPATIENT_SHARE if len(passes) > _PATIENT_PASSES else _PATIENT_SHARE
            if len(passes) > 1 and _size(rest) > share * _size(direct.problem):
                self._whole, self.cores = cores_of(rest)
                break
            passes.append(direct := find_direct(*simplified(narrowed(rest))))

    def marginals(self, solved: Iterable[Marginals]) -> Marginals:
        """`solved` has the answers to each of `cores`."""
        found = Marginals.zeros(self._whole.program.atom_count if self._whole else 0)
        log_evidence = np.full(3, self._passes[-1].problem.log_weight, float)
        for cores, answers in zip(self.cores, solved):
            if len(cores.problem.observed):
                log_evidence += answers.log_evidence[:, cores.columns].sum(axis=1)
            true, false, lower, upper, method = (field[:, cores.columns].T for field in answers.columns)
            given, missing = cores.scales[:, :, None]
            lower, upper = given * lower, given * upper
            if method.any():
                widened = Marginals.estimated(true, lower, upper, BOUNDS)
                lower, upper = np.where(method, widened.lower, lower), np.where(method, widened.upper, upper)
            found.put(cores.atoms, Marginals(given * true, missing + given * false, lower, upper, method, log_evidence))
        if self._whole:
            found = found.take(self._whole.queries)
        for direct in reversed(self._passes):
            found = direct.evaluate(found)
        return found._replace(log_evidence=log_evidence)


def _size(problem: Problem) -> int:
    return problem.program.rule_count + len(problem.program.literals) + len(problem.observed)
