"""The ground program of some goals, with the way back from its atoms and rules to the user's text."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, Place
from pdatalog.common.values import Value
from pdatalog.engine.engine import Engine
from pdatalog.engine.evidence import row_values
from pdatalog.engine.prob import ProbReader
from pdatalog.ground.derivations import Block, Origin
from pdatalog.ground.grounder import Tracing
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.reduce.rewrites import pruned
from pdatalog.infer.reduce.separation import cone
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Predicate


class Instance(NamedTuple):
    """A ground rule as row `row` of a block."""

    block: Block
    origin: Origin
    row: int

    @property
    def predicate(self) -> Predicate:
        source = self.origin.source
        return source.head.predicate if isinstance(source, Rule) else source.predicate

    @property
    def place(self) -> Place | Cell | None:
        source = self.origin.source
        return source.locate(self.row, None) if not isinstance(source, Rule) and source.locate else source.place


class Provenance:
    """Every event of `problem` is still the one that the user wrote."""

    def __init__(self, engine: Engine, questions: Sequence[Question], settings: Settings, as_written: bool) -> None:
        self.analysis, self.settings = engine.analysis.asking(questions), settings
        self._evaluator = engine.evaluator(ProbReader(settings), Tracing.AS_WRITTEN if as_written else Tracing.ORIGINS)
        self.calculator = self._evaluator.grounder.calculator
        self.matches = self._evaluator.ground(questions)
        self._assembly, problem = self._evaluator.assemble([match[:2] for match in self.matches], True)
        if not as_written:
            # Grounding has settled these atoms, so their derivations say nothing more.
            undecided, program = self._evaluator.grounder.rule_set.undecided, problem.program
            is_settled = np.array([*(predicate not in undecided for predicate in self._assembly.first_atoms), False])
            literals = np.where(is_settled[program.kind[program.reads]], -1, program.literals)
            everything = np.ones(program.rule_count, bool)
            problem = problem._replace(program=program.changed(literals=literals).keeping(everything))
        self.problem, copies = cone(problem)
        self._rules = copies.rules
        with self.explaining():
            refuse_negative_cycles(self.problem.program, copies.originals)
        self._placement, self._row = np.zeros((2, problem.program.rule_count), np.intp)
        for number, (_, rules, _) in enumerate(self._assembly.placed):
            self._placement[rules], self._row[rules] = number, np.arange(len(rules))

    def prune(self, changing: Array | None = None) -> None:
        """Drop the rules that cannot matter, whatever the weights of the `changing` ones become."""
        program, useful = self.problem.program, np.ones(self.problem.program.rule_count, bool)
        fails = program.fails.copy()
        fails[[] if changing is None else changing] = 0.5
        pruned(self.problem._replace(program=program.changed(fails=fails)), useful)
        problem = self.problem._replace(program=program.keeping(useful))
        self.problem, copies = cone(problem)
        self._rules = self._rules[useful][copies.rules]

    def explaining(self) -> AbstractContextManager[None]:
        return self._evaluator.explaining(self._assembly, self.settings)

    def instance(self, rule: int) -> Instance:
        block = self._assembly.placed[self._placement[self._rules[rule]]][0]
        assert block.origin
        return Instance(block, block.origin, int(self._row[self._rules[rule]]))

    def weighted(self) -> Iterator[tuple[Origin, Array, Array]]:
        """For each block with weights: its origin, its rules here, and their rows."""
        placements = self._placement[self._rules]
        order = placements.argsort(kind="stable")
        for rules in np.split(order, np.diff(placements[order]).nonzero()[0] + 1) if len(order) else []:
            block, _, weighted = self._assembly.placed[placements[rules[0]]]
            if weighted and block.origin and block.weights is not None:
                yield block.origin, rules, self._row[self._rules[rules]]

    def head(self, instance: Instance) -> str:
        return self._evaluator.row_text(instance.predicate, instance.block.heads[instance.row])

    def values(self, instance: Instance) -> list[Value]:
        return row_values(self._evaluator.grounder, instance.predicate, instance.block.heads[instance.row])

    def bindings(self, instance: Instance) -> dict[str, Value]:
        columns = instance.origin.bindings.columns if instance.origin.bindings else {}
        values = self.calculator.constants.values
        return {key: values[column[instance.row]] for key, column in columns.items() if isinstance(key, str)}
