"""Probabilistic Datalog with exact answers."""

# The classifiers alone take longer to load than a small program takes to run.
lazy from pdatalog.api.prepared import CompiledQuery
lazy from pdatalog.api.program import Program, check, load
lazy from pdatalog.classify.estimator import Classifier
lazy from pdatalog.classify.evaluation import Evaluation, evaluate, frommholz_table
lazy from pdatalog.classify.figures import draw_figures
lazy from pdatalog.cli.notebook import load_ipython_extension
lazy from pdatalog.common.cluster import connect
lazy from pdatalog.common.errors import (
    BudgetError,
    ClusterError,
    DataError,
    Error,
    ProgramError,
    ProgramWarning,
    UsageError,
)
lazy from pdatalog.corpus.corpus import Corpus, read_corpus
lazy from pdatalog.corpus.single_table import read_table
lazy from pdatalog.explain.explanation import Explanation
lazy from pdatalog.language.sources import shipped_programs
lazy from pdatalog.learn.formula import latex
lazy from pdatalog.results.answers import Answer, Answers
lazy from pdatalog.results.reports import Report
lazy from pdatalog.results.writers import write_answers

__all__ = [
    "Answer",
    "Answers",
    "BudgetError",
    "Classifier",
    "ClusterError",
    "CompiledQuery",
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
    "connect",
    "draw_figures",
    "evaluate",
    "frommholz_table",
    "latex",
    "load",
    "load_ipython_extension",
    "read_corpus",
    "read_table",
    "shipped_programs",
    "write_answers",
]
