"""A program that has been changed, copied and pickled answers as a fresh one does."""

import pickle
import random
import re
from datetime import date

import pytest

import pdatalog
from pdatalog.api import changes
from pdatalog.engine import evaluator
from pdatalog.ground import grounder, relation, rule_index, seminaive

RULES = [
    "path(X, Y) :- edge(X, Y).",
    "path(X, Y) :- path(X, Z) & edge(Z, Y).",
    "w::path(X, X) :- mark(X).",
    "0.7::two(X, Y) :- edge(X, Z) & edge(Z, Y) & not wall(X, Y).",
    "lone(X) :- mark(X) & not path(X, _).",
    "open(X) :- wall(X, _).",
    "open(Y) :- open(X) & wall(X, Y) & not wall(Y, X).",
    "walls(X, count<Y>) :- wall(X, Y).",
    "likely(X, sum<P>) :- P = prob(path(X, Y)).",
    "0.3::hot(X); 0.6::cold(X) :- open(X) & kind(X, _).",
    "0.5::not hot(X) :- mark(X).",
    "evidence(seen).",
]
FIXED = """
@param w = 0.5. :- unknown(fail). @exclusive kind(X, K) per X.
@input edge(source, target) weight p.
0.2::seen. 0.9::seen :- edge(0, _).
"""
GOALS = [
    *("path(U, Y)", "path(X, U)", "path(U, 1)", "two(U, Y)", "lone(X)", "open(U)", "walls(U, N)", "likely(U, S)"),
    *("hot(X)", "cold(U) ; hot(U)", "edge(U, Y) & edge(Y, Z)", "wall(X, Y)", "kind(U, K)", "edge(X, X)"),
]
ARITIES = {"edge": 2, "wall": 2, "mark": 1, "kind": 2, "path": 2}


class Mirror:
    """A program, and what it should say in plain lists."""

    def __init__(self, program, rules, facts, weight):
        self.program, self.rules, self.facts, self.weight = program, list(rules), list(facts), weight

    def fresh(self):
        facts = [f"{'' if p is None else f'{p}::'}{name}({', '.join(map(str, row))})." for name, row, p in self.facts]
        text = FIXED.replace("@input", "%") + "\n".join([*self.rules, *facts])
        return pdatalog.Program(text, params={"w": self.weight})

    def drop(self, name, matches):
        before, self.facts = self.facts, [fact for fact in self.facts if fact[0] != name or not matches(fact[1])]
        return len(before) - len(self.facts)

    def change(self, chance):
        program, name = self.program, chance.choice(list(ARITIES))
        rows = list({tuple(chance.choices(range(4), k=ARITIES[name])) for _ in range(chance.choice([1, 1, 3]))})
        weights = None if name == "wall" else [chance.choice([0.1, 0.2, 0.25]) for _ in rows]
        added = [(name, row, p) for row, p in zip(rows, weights or [None] * len(rows))]
        match chance.choice(["add", "add", "replace", "replace", "text", "remove", "retract", "rule", "parameter"]):
            case "add" if name not in ("wall", "kind"):
                program.add_facts(name, rows, weight=weights)
                self.facts += added
            case "add" | "replace":
                program.add_facts(name, rows, weight=weights, replace=True)
                self.drop(name, rows.__contains__)
                self.facts += added
            case "text" if name != "kind":
                program.add(f"{f'{weights[0]}::' if weights else ''}{name}({', '.join(map(str, rows[0]))}).")
                self.facts.append(added[0])
            case "remove" if any(fact[0] == name for fact in self.facts):
                assert program.remove_facts(name, rows) == self.drop(name, rows.__contains__)
            case "retract":
                first = rows[0][0]
                assert program.retract(f"{name}({first}{', _' * (ARITIES[name] - 1)})") == self.drop(
                    name, lambda row: row[0] == first
                )
            case "rule" if (rule := chance.choice(RULES)) in self.rules:
                assert program.retract(rule) == 1
                self.rules.remove(rule)
            case "rule":
                program.add(rule)
                self.rules.append(rule)
            case "parameter":
                self.weight = chance.choice([0.3, 0.5, 1])
                program.set_params({"w": self.weight})


def answers(program, goal, **arguments):
    try:
        return {each.answer: each.probability for each in program.query(goal, method="exact", **arguments)}
    except pdatalog.ProgramError as error:
        return error.message.partition(":")[0]


@pytest.mark.parametrize("seed", range(4))
def test_any_changes_give_the_answers_of_a_fresh_program(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    if seed % 2:
        # What only large programs would otherwise meet.
        monkeypatch.setattr(relation, "_FEW_ROWS", -1)
        monkeypatch.setattr(relation, "_FIRST_DICT_WORK", -1)
        monkeypatch.setattr(changes, "_ROWS_WORTH_A_TABLE", 2)
        monkeypatch.setattr(rule_index, "_WASTE_TOLERATED", 0)
        monkeypatch.setattr(grounder, "_ROWS_CHEAP_TO_DERIVE_AGAIN", 0)
    facts = [("edge", tuple(chance.choices(range(4), k=2)), 0.5) for _ in range(8)]
    (tmp_path / "edge.csv").write_text("source,target,p\n" + "".join(f"{a},{b},{p}\n" for _, (a, b), p in facts))
    rules = chance.sample(RULES, 10)
    mirrors = [Mirror(pdatalog.Program(FIXED + "\n".join(rules), facts=tmp_path), rules, facts, 0.5)]
    for _ in range(40):
        mirror = chance.choice(mirrors)
        if chance.random() < 0.1:
            twin = mirror.program.copy() if chance.random() < 0.7 else pickle.loads(pickle.dumps(mirror.program))
            mirrors = [*mirrors[-2:], Mirror(twin, mirror.rules, mirror.facts, mirror.weight)]
        mirror.change(chance)
        fresh = mirror.fresh()
        for goal in chance.sample(GOALS, chance.choice([0, 1, 3])):
            value, evidence = chance.randrange(4), chance.choice([None, None, None, {"path(1, 2)": False}])
            found = answers(mirror.program, goal, bind={"U": value} if "U" in goal else None, evidence=evidence)
            expected = answers(fresh, goal.replace("U", str(value)), evidence=evidence and "not path(1, 2)")
            assert found == pytest.approx(expected), goal


def chances(answers):
    return {each.answer: each.probability for each in answers}


@pytest.fixture
def runs(monkeypatch):
    """The heads of the rules that have been run."""
    heads, run = [], seminaive.SemiNaiveRule.run
    monkeypatch.setattr(
        seminaive.SemiNaiveRule, "run", lambda self: heads.append(self.rule.head.predicate) or run(self)
    )
    return heads


def test_a_change_regrounds_only_what_depends_on_it(runs):
    program = pdatalog.Program("@exclusive c(X, Y) per X. p(X) :- a(X, Y) & c(Y, _). q(X) :- b(X, Y) & c(Y, _).")
    for name in "abc":
        program.add_facts(name, [(1, 1), (2, 1), (1, 2)], weight=[0.5, 0.5, 0.25])
    program.run(["p(1)", "q(1)"])
    runs.clear()
    program.add_facts("a", [(1, 2)], weight=[0], replace=True)
    program.add_facts("c", [(1, 1)], weight=[0.75], replace=True)
    program.add("unrelated(X) :- a(X, X).")
    assert program.probability("p(1)") == 0.5 and not runs
    program.remove_facts("a", [(1, 1)])
    assert program.probability("p(1)") == 0 and program.probability("q(1)") == 0.5625
    assert {head.name for head in runs} == {"p"}
    program.add_facts("c", [(1, 1)], weight=[0.8], replace=True)
    with pytest.raises(pdatalog.ProgramError, match=r"sum to 1\.05"):
        program.query("q(1)")


def test_a_failed_change_changes_nothing():
    program = pdatalog.Program("n(count<X>) :- a(X). b(X) :- a(X).")
    program.add_facts("a", [1, 2])
    for change in (
        lambda: program.add_facts("a", [1], weight=[0.5], replace=True),
        lambda: program.add_facts("a", [1, None], replace=True),
        lambda: program.remove_facts("a", [(1, 2)]),
        lambda: program.remove_facts("aa", [1]),
        lambda: program.add("a(3). 0.5::a(4)."),
        lambda: program.add("a(3). a(X) :- n(X)."),
        lambda: program.add("a(3). c(X) :- b(1) & X > Y."),
    ):
        with pytest.raises(pdatalog.Error):
            change()
        assert chances(program.query("n(N)")) == {"n(2)": 1}


def test_a_repeat_is_refused_until_it_is_removed():
    program = pdatalog.Program("n(count<X>) :- a(X).")
    program.add_facts("a", range(100))
    program.add_facts("a", [100])
    assert chances(program.query("n(N)")) == {"n(101)": 1}
    program.add_facts("a", [7])
    with pytest.raises(pdatalog.DataError, match="repeats"):
        program.query("n(N)")
    assert program.remove_facts("a", [7]) == 2
    assert chances(program.query("n(N)")) == {"n(100)": 1}


def test_rows_of_a_file_are_matched_as_the_rules_read_them(tmp_path):
    (tmp_path / "price.csv").write_text("item,cost,p\n007,2.50,0.5\n12,3.10,0.5\nx,$4,1\ny,5.00,1\nz,6.00,1\n")
    program = pdatalog.Program(
        "@input price(item: text, cost) weight p. dear(I) :- price(I, C) & C > 2.", facts=tmp_path
    )
    with pytest.raises(pdatalog.DataError, match="line 4"):
        program.query("dear(I)")
    assert program.remove_facts("price", [("x", "$4")]) == 1
    assert program.remove_facts("price", {"cost": [3.1], "item": [12]}) == 1
    assert program.retract("price(_, 5)") == 1
    assert program.remove_facts("price", [("z", "6.0", 0.3)]) == 1
    assert chances(pickle.loads(pickle.dumps(program)).query("dear(I)")) == {"dear('007')": 0.5}
    assert program.constants() == {"007", 2.5, 2}
    with pytest.raises(pdatalog.UsageError, match="still in its file"):
        program.save(tmp_path / "program.pdl")


def test_rows_keep_their_places_and_tables_stay_few():
    program = pdatalog.Program("b(X) :- a(X).")
    for number in range(100):
        program.add_facts("a", [2 * number, 2 * number + 1], weight=[0.5, 0.25])
    program.remove_facts("a", range(150))
    assert len(program._definition.given) < 8
    assert "the table for a, row 2" in str(program.explain("b(X)", bind={"X": 151}))


@pytest.mark.parametrize(
    "value", ["123", 123, 123.0, "007", "2.50", 2.5, "it's", "a). b(", "X", "w", "e\u0301", True, date(2020, 1, 31)]
)
@pytest.mark.parametrize("declaration", ["", "@input a(x: text)."])
def test_a_bound_value_is_what_a_table_makes_of_it(value, declaration):
    program = pdatalog.Program(f"@param w = 0.5. w::b(X) :- a(X). {declaration}")
    program.add_facts("a", [value], weight=[0.5])
    program.add_facts("a", ["other"], weight=[0.1])
    bind = {"X": value}
    assert program.probability("b(X)", bind=bind) == 0.25
    assert program.probability("a(X) & not b(X)", bind=bind) == 0.25
    assert program.probability("b(X)", bind=bind, evidence=["a(X)"]) == 0.5
    assert program.query("a(Y) & Y = X", bind=bind).probabilities.tolist() == [0.5]
    assert program.gradient("b(X) & a(X)", bind=bind) == {"w": 0.5}


def test_a_bound_value_follows_the_use_of_its_column():
    program = pdatalog.Program("id('12'). cheap(I, C) :- price(I, C) & C < 3.")
    program.add_facts("price", [("a", "2.50"), ("b", "1.10")])
    assert chances(program.query("cheap(I, C)", bind={"C": "2.50"})) == {"cheap(a,2.5)": 1}
    assert program.query("price(I, C) & C < Most", bind={"Most": "2.00"}).column("I").tolist() == ["b"]
    assert program.probability("id(X)", bind={"X": "12"}) == 1
    assert program.query("P = prob(price(I, 1))", bind={"I": "a"}).column("P").tolist() == [0]


@pytest.mark.parametrize(
    "evidence",
    [
        "a & not b",
        ["a", "not b"],
        {"a": True, "b": False, "c": None},
        [("a", 1), ("b ; not a", 0)],
        iter(["a", "\\+b"]),
    ],
)
def test_the_forms_of_evidence(evidence):
    program = pdatalog.Program("0.5::a. 0.5::b. 0.4::c :- a & not b.")
    assert program.probability("c", evidence=evidence) == 0.4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"bind": {"Y": 1}}, "no variable `Y`"),
        ({"bind": {"X": None}}, "one number or text"),
        ({"bind": {"X": [1, 2]}}, "one number or text"),
        ({"bind": [1]}, "is a dict"),
        ({"evidence": {"a(1)": "false"}}, "True or False"),
        ({"evidence": {"a(1)": 0.5}}, "True or False"),
        ({"evidence": [1]}, "is text"),
        ({"evidence": 1}, "a list or a dict"),
    ],
)
def test_wrong_values_are_named(arguments, words):
    with pytest.raises(pdatalog.UsageError, match=words):
        pdatalog.Program("0.5::a(1).").query("a(X)", **arguments)


@pytest.mark.parametrize("seed", range(5))
def test_a_statement_is_refused_when_the_whole_program_would_be(seed):
    statements = [
        *RULES,
        *("0.5::wall(1, 2).", "wall(1, 3).", "0.5::wall(X, X) :- open(X).", "wall(X, Y) :- edge(X, Y).", "mark(1)."),
        *("0.5::edge(1, 2).", "edge(X, Y) :- likely(X, Y).", "mark(X) :- X > 1.", "open(X) :- mark(Y) & Y > X."),
        *("evidence(hot(X)) :- mark(X).", "0.5::mark(2).", "mark(w).", "0.5::not wall(1, 3).", "2::mark(3)."),
    ]
    program, text = pdatalog.Program(FIXED), FIXED
    for statement in random.Random(seed).sample(statements, len(statements)):
        try:
            pdatalog.Program(text + statement)
        except pdatalog.ProgramError as error:
            with pytest.raises(pdatalog.ProgramError, match=re.escape(error.message)):
                program.add(statement)
        else:
            program.add(statement)
            text += statement + "\n"
    assert "\n".join(program.statements) == "\n".join(pdatalog.Program(text).statements)


def test_a_pickle_needs_no_file_that_has_been_read(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,p\nu,0.5\nv,0.25\n")
    program = pdatalog.Program("@input a(x) weight p.", facts=tmp_path)
    assert program.retract("a(u)") == 1
    saved = pickle.dumps(program)
    path.unlink()
    program = pickle.loads(saved)
    assert chances(program.query("a(X)")) == {"a(v)": 0.25}
    assert "a.csv, row 2" in str(program.explain("a(v)"))


def test_a_program_over_a_corpus_changes_and_pickles(tmp_path):
    (tmp_path / "document.csv").write_text("doc,text\n1,red fox\n2,blue fox\n3,red hen\n")
    program = pdatalog.Program("@corpus. has(D) :- term(D, red, _) & listed(D). listed(1).", facts=tmp_path)
    assert chances(program.query("has(D)")) == {"has(1)": 1}
    program.add_facts("listed", [2, 3])
    assert chances(pickle.loads(pickle.dumps(program)).query("has(D)")) == {"has(1)": 1, "has(3)": 1}


def test_old_questions_and_changes_are_forgotten(monkeypatch):
    monkeypatch.setattr(evaluator, "_MOST_QUESTIONS", 20)
    program, counts = pdatalog.Program("b(X) :- a(X, Y) & a(Y, _). a(0, 0)."), []
    for number in range(1, 100):
        program.add_facts("a", [(number, 0)], weight=[0.5])
        assert program.probability("b(X)", bind={"X": number}) == 0.5
        program.remove_facts("a", [(number, 0)])
        counts.append(len(program._shared.evaluators["plain"][1].grounder.constants))
    assert max(counts) < 20 and len(program._definition.given) == 1
