"""Probabilistic Datalog with exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pdatalog.answers import Answer as Answer, Answers as Answers
    from pdatalog.classify.estimator import Classifier as Classifier
    from pdatalog.classify.evaluation import (
        Evaluation as Evaluation,
        evaluate as evaluate,
        frommholz_table as frommholz_table,
    )
    from pdatalog.classify.plots import draw_figures as draw_figures
    from pdatalog.cluster import connect as connect
    from pdatalog.corpus.corpus import Corpus as Corpus, read_corpus as read_corpus
    from pdatalog.errors import (
        BudgetError as BudgetError,
        ClusterError as ClusterError,
        DataError as DataError,
        Error as Error,
        ProgramError as ProgramError,
        ProgramWarning as ProgramWarning,
        UsageError as UsageError,
    )
    from pdatalog.export import write_answers as write_answers
    from pdatalog.language.sources import shipped_programs as shipped_programs
    from pdatalog.notebook import load_ipython_extension as load_ipython_extension
    from pdatalog.program import Program as Program, check as check, load as load
    from pdatalog.reports import Report as Report
    from pdatalog.why.explanation import Explanation as Explanation
    from pdatalog.why.typesetting import latex as latex

# Each name is imported when it is first used: the classifiers alone take longer to load than a small program to run.
_MODULES = {
    "answers": "Answer Answers",
    "classify.estimator": "Classifier",
    "classify.evaluation": "Evaluation evaluate frommholz_table",
    "classify.plots": "draw_figures",
    "cluster": "connect",
    "corpus.corpus": "Corpus read_corpus",
    "errors": "BudgetError ClusterError DataError Error ProgramError ProgramWarning UsageError",
    "export": "write_answers",
    "language.sources": "shipped_programs",
    "notebook": "load_ipython_extension",
    "program": "Program check load",
    "reports": "Report",
    "why.explanation": "Explanation",
    "why.typesetting": "latex",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pdatalog' has no attribute '{name}'")
    globals()[name] = found = getattr(import_module(f"pdatalog.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
