"""A program that has been changed, copied and pickled answers as a fresh one does."""

import pickle
import random

import pytest

import pdatalog
from pdatalog.ground import grounder, ledger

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
        monkeypatch.setattr(ledger, "_WASTE_TOLERATED", 0)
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
