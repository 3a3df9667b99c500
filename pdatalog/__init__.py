"""Probabilistic Datalog with exact answers."""

from pdatalog.answers import Answer, Answers
from pdatalog.errors import BudgetError, DataError, Error, ProgramError, ProgramWarning, UsageError
from pdatalog.export import write_answers
from pdatalog.language.sources import shipped_programs
from pdatalog.program import Program, check, load

__all__ = [
    "Answer",
    "Answers",
    "BudgetError",
    "DataError",
    "Error",
    "Program",
    "ProgramError",
    "ProgramWarning",
    "UsageError",
    "check",
    "load",
    "shipped_programs",
    "write_answers",
]
