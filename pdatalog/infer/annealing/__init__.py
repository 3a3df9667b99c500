"""Annealing, for evidence too unlikely for rejection. `run.py` is the place to start."""

import math
from contextlib import suppress

import numpy as np

from pdatalog.common.probabilities import ANNEAL
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import Marginals, TooHard
from pdatalog.infer.sampling import sampling
lazy from pdatalog.infer.annealing.run import Goal, anneal


def annealing(batch: Batch, solver: Solver, relative: float = math.inf) -> Plan:
    """`relative` is the half-width wanted for the probability of the evidence, as a share of it."""

    def run() -> Marginals:
        settings = solver.settings
        goal = Goal(settings.tolerance / batch.scale, relative)
        found = anneal(batch.first(), goal, settings.seed, settings.seconds, solver.budget)
        with np.errstate(divide="ignore"):
            log_evidence = found.log_evidence + np.log([1, max(1 - found.spread, 0), 1 + found.spread])
        ends = found.shares - found.half_widths, found.shares + found.half_widths
        return Marginals.estimated(found.shares.clip(0, 1), *ends, ANNEAL, log_evidence.clip(max=0))

    return Attempt("annealing", run)


def annealing_or_sampling(batch: Batch, solver: Solver) -> Plan:
    """Where annealing refuses, rejection may still reach intervals of some use."""

    def run() -> Marginals:
        try:
            return Marginals(*[field[:, 0] for field in annealing(batch, solver).evaluate()])
        except TooHard:
            with suppress(TooHard):
                return Marginals(*[field[:, 0] for field in sampling(batch, solver).evaluate()])
            raise

    return Attempt("annealing", run)
