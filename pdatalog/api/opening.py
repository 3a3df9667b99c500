"""The one way from a checked program and its data to an engine."""

from collections.abc import Mapping

from pdatalog.data.database import Database
from pdatalog.engine.engine import Engine
from pdatalog.language.analysis import CheckedProgram
lazy from pdatalog.models.fitting import Fitted, ModelEngine


def open_engine(
    analysis: CheckedProgram, data: Database, seed: int = 0, fitted: Mapping[str, Fitted] | None = None
) -> Engine:
    """A `ModelEngine` if the program classifies. `seed` is for fitting the models that `fitted` does not name."""
    if analysis.models.by_predicate or analysis.models.output:
        return ModelEngine(analysis, data, seed, fitted)
    return Engine(analysis, data)
