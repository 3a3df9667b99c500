"""Semi-naive evaluation of one guarded rule."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from pdatalog.common import limits
from pdatalog.common.deadline import EndlessGrounding
from pdatalog.common.errors import BudgetError, ProgramError
from pdatalog.common.log import progress
from pdatalog.ground.batches import Batch, Key, joined
from pdatalog.ground.faults import Errors, raise_at_once
from pdatalog.ground.joins import Context, Join, Work
from pdatalog.ground.magic_sets import MagicRule
from pdatalog.ground.steps import Windows
from pdatalog.language.arithmetic import no_rescue
from pdatalog.language.rules import Rule, atom_of
from pdatalog.language.syntax import Atom, Not, Predicate, variables

# Derivations between reports and checks of the limits, so that these cost nothing.
_REPORT_EVERY = 1 << 20


class Instances(NamedTuple):
    """Ground instances of an undecided rule, not yet turned into blocks."""

    rule: Rule
    # The relation of each undecided goal.
    predicates: dict[int, Predicate]
    keys: list[Key]
    batches: list[Batch]


type Record = Callable[[Instances], None]

# The key of the column that holds the row numbers of the heads.
HEAD = -1


class SemiNaiveRule:
    """Each run derives what the rows added since the last one make possible, each instance once."""

    def __init__(self, magic_rule: MagicRule, growing: Collection[Predicate], context: Context, record: Record) -> None:
        self.rule = rule = magic_rule.rule
        self._original, self._guards = magic_rule.original, magic_rule.guards
        self._implied, self._asking = magic_rule.implied, magic_rule.asks is not None
        self._context, self._record = context, record
        self._is_recorded = context.traced or rule.head.predicate in context.rule_set.undecided
        self._target = context.relation(rule.head.predicate)
        atoms = {position: goal for position, goal in enumerate(rule.body) if isinstance(goal, Atom)}
        self.reads = {position: atom.predicate for position, atom in atoms.items() if atom.predicate in growing}
        self._relations = [(position, context.relation(read)) for position, read in self.reads.items()]
        self._growing = growing
        self._seen = [0] * len(self._relations)
        self._joins: dict[int, tuple[Join, Instances | None]] = {}
        self._aggregates = bool(rule.aggregates)
        self._head = [] if self._aggregates else context.calculator.operands(rule.head.arguments)
        self._recurses = len(self.reads) > 1 or magic_rule.original is None
        self._counting_rounds = self._counted = self._derived = 0
        # If every binding makes a tuple or ground rule, a large join is counted before it fills the memory.
        self._is_one_to_one = set(variables(*rule.body)) <= set(variables(rule.head)) or rule.counts_bindings
        self._uncounted: tuple[Join, Windows, int] | None = None

    def run(self) -> Work:
        sizes = [relation.size for _, relation in self._relations]
        seen, self._seen = self._seen, sizes
        constants_before = len(self._context.calculator.constants)
        for delta, (position, _) in enumerate(self._relations):
            ends = sizes[: delta + 1] + seen[delta + 1 :]
            if sizes[delta] == seen[delta] or not all(ends):
                continue
            windows: list[range | None] = [None] * (len(self.rule.body) + len(self._guards))
            for (other, _), end in zip(self._relations, ends):
                windows[other] = range(seen[delta] if other == position else 0, end)
            if position not in self._joins:
                self._joins[position] = self._plan(position)
            join, instances = self._joins[position]
            self._uncounted = (join, windows, self._derived + _REPORT_EVERY) if self._is_one_to_one else None
            try:
                if self._aggregates:
                    yield from self._aggregate(join, windows)
                else:
                    yield from join.run(windows, partial(self._derive, instances))
            except EndlessGrounding as fault:
                message = f"{fault.message}, and is still at this rule for `{self.rule.head.predicate.name}`"
                raise BudgetError(message, self.rule.place, fault.hint) from None
        if self._recurses and (invented := len(self._context.calculator.constants) - constants_before):
            self._counting_rounds += 1
            self._counted += invented
            self._check_counting()

    def _plan(self, first: int) -> tuple[Join, Instances | None]:
        rule, rule_set, traced = self.rule, self._context.rule_set, self._context.traced
        outputs: list[Key] = [variable.name for variable in variables(rule.head)]
        recorded = self._original is not None and self._is_recorded and not self._aggregates
        undecided, logged = [], list[Key]()
        if recorded:
            for position, goal in enumerate(rule.body[:-1]):
                atom = goal if isinstance(goal, Atom) else atom_of(goal) if isinstance(goal, Not) else None
                if atom and (atom.predicate in rule_set.undecided or (traced and atom is goal)):
                    undecided.append(position)
                    logged += [position] if atom is goal else [variable.name for variable in variables(atom)]
        if rule.counts_bindings or (traced and recorded):
            logged += [variable.name for variable in variables(rule.head, *rule.body)]
        goals = (*rule.body, *self._guards)
        recursive = [i for i, goal in enumerate(goals) if (a := atom_of(goal)) and a.predicate in self._growing]
        guard = rule.body[-1]
        unguarded = first != len(rule.body) - 1 and isinstance(guard, Atom) and not guard.arguments
        join = Join(
            self._context,
            goals,
            outputs + logged,
            recursive=recursive,
            first=first,
            order=[position for position in range(len(rule.body) - unguarded) if position not in self._implied],
            guards=range(len(rule.body), len(goals)),
            repeats_matter=bool(logged),
            asking=self._asking,
            report=self._report,
        )
        if not recorded or self._original is None:
            return join, None
        predicates = {position: join.predicates[position] for position in undecided}
        instances = Instances(self._original, predicates, list(dict.fromkeys(logged)), [])
        self._record(instances)
        return join, instances

    def _report(self, rows: Batch, errors: Errors) -> None:
        """A call fails as a goal of its caller, except in a recursion, which reads its own incomplete answers."""
        rule_set, calculator = self._context.rule_set, self._context.calculator
        predicate, guard = self.rule.head.predicate, self.rule.body[-1]
        is_call = self._original and rule_set.risk[predicate] and isinstance(guard, Atom) and guard.arguments
        if not is_call or not set(rule_set.callees(predicate)).isdisjoint(rule_set.component[predicate]):
            raise_at_once(rows, errors)
        assert isinstance(guard, Atom)
        calculator.failed_calls(guard.predicate).add(calculator.operands(guard.arguments), rows, errors)

    def _derive(self, instances: Instances | None, batch: Batch) -> None:
        heads = self._target.insert(batch.operands(self._head), batch.size)
        self._note(batch.size, kept=instances is not None)
        if instances is not None:
            columns = {key: batch.columns[key] for key in instances.keys}
            columns[HEAD] = heads
            instances.batches.append(Batch(batch.size, columns))

    def _aggregate(self, join: Join, windows: list[range | None]) -> Work:
        batches: list[Batch] = []

        def collect(batch: Batch) -> None:
            batches.append(batch)
            self._note(batch.size, kept=True)

        yield from join.run(windows, collect)
        bindings = joined(batches, [variable.name for variable in variables(self.rule.head)])
        with no_rescue():
            columns, count = self._context.aggregate(self.rule, bindings)
        heads = self._target.insert(columns, count)
        if self._is_recorded:
            self._record(Instances(self._original or self.rule, {}, [], [Batch(count, {HEAD: heads})]))

    def _note(self, count: int, kept: bool) -> None:
        """Report progress and enforce the limits; `kept` says that each binding takes memory."""
        before, self._derived = self._derived, self._derived + count
        if before // _REPORT_EVERY != self._derived // _REPORT_EVERY:
            name = self.rule.head.predicate.name
            progress.info("grounding %s: %s tuples", name, f"{self._target.size:,}")
            self._check_counting()
            foreseen = 0
            if self._uncounted and self._derived > self._uncounted[2]:
                foreseen, self._uncounted = self._uncounted[0].least_size(self._uncounted[1]), None
            if max(foreseen, self._target.size, self._derived * kept) > limits.TUPLES:
                hint = "ask a narrower query, or check that the goals share the variables that they should"
                raise BudgetError(f"`{name}` has more than {limits.TUPLES:,} tuples or proofs", self.rule.place, hint)

    def _check_counting(self) -> None:
        if self._counting_rounds > limits.COUNTING_ROUNDS or (
            self._counting_rounds > limits.SETTLING_ROUNDS
            and (self._counted > limits.COUNTED_NUMBERS or self._derived > limits.COUNTING_STEPS)
        ):
            name, counted = self.rule.head.predicate.name, f"{self._counted:,} in {self._counting_rounds:,} rounds"
            hint = "bound it with a goal such as `X < 100`, or count with `between(1, 1000000, X)`"
            raise ProgramError(f"this rule for `{name}` keeps making new numbers: {counted}", self.rule.place, hint)
