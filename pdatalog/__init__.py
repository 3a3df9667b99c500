"""Probabilistic Datalog with exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pdatalog.answers import Answer, Answers
from pdatalog.errors import BudgetError, DataError, Error, ProgramError, ProgramWarning, UsageError
from pdatalog.export import write_answers
from pdatalog.language.sources import shipped_programs
from pdatalog.notebook import load_ipython_extension
from pdatalog.program import Program, check, load
from pdatalog.reports import Report
from pdatalog.why.explanation import Explanation, latex

if TYPE_CHECKING:
    from pdatalog.classify.estimator import Classifier
    from pdatalog.classify.evaluation import Evaluation, evaluate, frommholz_table
    from pdatalog.classify.plots import draw_figures
    from pdatalog.corpus.corpus import Corpus, read_corpus

# These load scipy, which takes longer than a small program does.
_ON_FIRST_USE = {
    "Classifier": "classify.estimator",
    **dict.fromkeys(("Evaluation", "evaluate", "frommholz_table"), "classify.evaluation"),
    "draw_figures": "classify.plots",
    **dict.fromkeys(("Corpus", "read_corpus"), "corpus.corpus"),
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'pdatalog' has no attribute '{name}'")
    return getattr(import_module(f"pdatalog.{_ON_FIRST_USE[name]}"), name)


__all__ = [
    "Answer",
    "Answers",
    "BudgetError",
    "Classifier",
    "Corpus",
    "DataError",
    "Error",
    "Evaluation",
    "Explanation",
    "Program",
    "ProgramError",
    "ProgramWarning",
    "Report",
    "UsageError",
    "check",
    "draw_figures",
    "evaluate",
    "frommholz_table",
    "latex",
    "load",
    "load_ipython_extension",
    "read_corpus",
    "shipped_programs",
    "write_answers",
]
