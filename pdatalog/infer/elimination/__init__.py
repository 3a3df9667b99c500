"""Variable elimination, with the sieve over levels for cycles."""

from pdatalog.infer.method import Batch, Plan, Solver
lazy from pdatalog.infer.elimination.plan import Elimination


def elimination(batch: Batch, solver: Solver) -> Plan:
    return Elimination(batch, solver.budget, solver.accuracy)
