"""Annealing, for evidence too unlikely for rejection. `run.py` is the place to start."""

import math
from contextlib import suppress

import numpy as np

from pdatalog.common.probabilities import ANNEAL
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import Marginals, TooHard
from pdatalog.infer.sampling import sample, sampling
lazy from pdatalog.infer.annealing.run import Goal, anneal


def annealing(batch: Batch, solver: Solver) -> Plan:
    return Attempt("annealing", lambda: annealed(batch, solver))


def sampling_or_annealing(batch: Batch, solver: Solver) -> Plan:
    def run() -> Marginals:
        with suppress(TooHard):
            return sample(batch, solver, is_impatient=True)
        try:
            return annealed(batch, solver)
        except TooHard:
            # Rejection may still reach intervals of some use.
            with suppress(TooHard):
                return sample(batch, solver)
            raise

    if not len(batch.problem.observed):
        return sampling(batch, solver)
    return Attempt("sampling, or annealing if the evidence is unlikely", run)


def annealed(batch: Batch, solver: Solver, relative: float = math.inf) -> Marginals:
    """`relative` is the half-width wanted for the probability of the evidence, as a share of it."""
    settings = solver.settings
    goal = Goal(settings.tolerance / batch.scale if len(batch.problem.queries) else math.inf, relative)
    found = anneal(batch.first(), goal, settings.seed, settings.seconds, solver.budget)
    with np.errstate(divide="ignore"):
        log_evidence = found.log_evidence + np.log([1, max(1 - found.spread, 0), 1 + found.spread])
    ends = found.shares - found.half_widths, found.shares + found.half_widths
    return Marginals.estimated(found.shares.clip(0, 1), *ends, ANNEAL, log_evidence.clip(max=0))
