"""Probabilistic Datalog with exact answers."""

from pdatalog.answers import Answer, Answers
from pdatalog.errors import BudgetError, DataError, Error, ProgramError, ProgramWarning, UsageError
from pdatalog.export import write_answers
from pdatalog.language.sources import shipped_programs
from pdatalog.notebook import load_ipython_extension
from pdatalog.program import Program, check, load
from pdatalog.why.explanation import Explanation, latex

__all__ = [
    "Answer",
    "Answers",
    "BudgetError",
    "DataError",
    "Error",
    "Explanation",
    "Program",
    "ProgramError",
    "ProgramWarning",
    "UsageError",
    "check",
    "latex",
    "load",
    "load_ipython_extension",
    "shipped_programs",
    "write_answers",
]
