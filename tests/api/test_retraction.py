"""After `retract`, a program answers as one written without the statements that match."""

import random
from typing import NamedTuple

import pytest

import pdatalog

SPELLINGS = {"a": ["a", "'a'"], "b": ["b", '"b"'], 2: ["2", "2.0", "1+1"], 3: ["3", "6 / 2"]}
WEIGHTS = {None: [""], 1: ["1::", "1.0 "], 0.5: ["0.5::", "0.5 ", "1/2::"], 0.25: ["0.25::", "2.5e-1 "]}
OTHERS = [
    ("0.5::e(X, Y) :- f(Y, X), X != Y.", "0.5 e(A,B) <- f(B,A) & A \\= B"),
    ("0.5::e(X, Y) :- f(X, Y), X != Y.", "1/2::e(Y, X) :- f(Y, X), Y != X."),
    ("0.25::e(X, X) :- f(X, _), \\+ f(a, X).", "0.25::e(Z, Z) :- f(Z, _) & not f(a, Z)."),
    ("0.25::e(a, a); 0.5::f(a, b).", "0.25 e(a,a); 0.5 f(a,b)"),
]


class Fact(NamedTuple):
    name: str
    arguments: tuple
    weight: float | None
    inhibits: bool

    def text(self, rng):
        arguments = ", ".join(rng.choice(SPELLINGS.get(each, [each])) for each in self.arguments)
        return f"{rng.choice(WEIGHTS[self.weight])}{'not ' * self.inhibits}{self.name}({arguments})."

    def covers(self, fact):
        values = {}
        return (
            (self.name, self.inhibits) == (fact.name, fact.inhibits)
            and self.weight in (None, fact.weight or 1)
            and all(
                wanted == "_" or (wanted if wanted in SPELLINGS else values.setdefault(wanted, found)) == found
                for wanted, found in zip(self.arguments, fact.arguments)
            )
        )


def random_fact(rng, terms):
    return Fact(rng.choice("eef"), tuple(rng.choices(terms, k=2)), rng.choice([None, *WEIGHTS]), rng.random() < 0.15)


def answers(program):
    return {each.answer: each.probability for goal in ("e(X, Y)", "f(X, Y)") for each in program.query(goal)}


@pytest.mark.parametrize("seed", range(60))
def test_retract_equals_leaving_out(seed):
    rng = random.Random(seed)
    facts = [random_fact(rng, list(SPELLINGS)) for _ in range(25)]
    written = [(fact, fact.text(rng)) for fact in facts] + [(other, text) for text, other in OTHERS]
    rng.shuffle(written)
    if seed % 5:
        pattern = random_fact(rng, [*SPELLINGS, "X", "X", "X", "Y", "_"]) if seed % 5 > 1 else facts[0]
        kept = [text for fact, text in written if not (isinstance(fact, Fact) and pattern.covers(fact))]
        pattern = pattern.text(rng)
    else:
        pattern = rng.choice(OTHERS)[1]
        kept = [text for other, text in written if other != pattern]
    program = pdatalog.Program("\n".join([":- unknown(fail).", *(text for _, text in written)]))
    assert program.retract(pattern) == len(written) - len(kept)
    assert answers(program) == pytest.approx(answers(pdatalog.Program("\n".join([":- unknown(fail).", *kept]))))


@pytest.mark.parametrize(
    ("text", "pattern", "count", "goal", "probability"),
    [
        ("edge(a,a). edge(a,b). edge(b,c).", "edge(X,X)", 1, "edge(a,b)", 1),
        ("p(1). p(2). p(3).", "p(1+1)", 1, "p(1)", 1),
        ("p(1). p(2).", "p(X+1)", 0, "p(2)", 1),
        ("0.3::a. 0.5::a.", "0.3::a.", 1, "a", 0.5),
        ("p(1). 0.5 not p(1).", "0.5 not p(1).", 1, "p(1)", 1),
        ("0.5::coin(X). 0.2::coin(a).", "coin(a)", 1, "coin(a)", 0.5),
        ("@param w = 0.5. w::a. 0.5::a. 0.2::a.", "w::a", 1, "a", 0.6),
        ("@param w = 2. p(X) :- X = w. p(X) :- X = 'w'.", "p(Y) :- Y = w", 1, "p('w')", 1),
        ("0.5::p(a). 0.5::p(X) :- X = a. evidence(p(a)).", "p(_)", 1, "p(a)", 1),
        ("0.5::p(a). evidence(\\+p(a)).", "evidence(p(a), false)", 1, "p(a)", 0.5),
        ("0.5::p(a). evidence(p(a), false).", "evidence(not p(a))", 1, "p(a)", 0.5),
        ("0.5::p(a). evidence(p(a)).", "evidence(p(a), false)", 0, "p(a)", 1),
        ("0.5::p(a). evidence(p(a)). evidence(\\+p(b)). p(a, b).", "p/1", 3, "p(a, b)", 1),
    ],
)
def test_patterns(text, pattern, count, goal, probability):
    program = pdatalog.Program(f":- unknown(fail). {text}")
    assert program.retract(pattern) == count
    assert program.probability(goal) == pytest.approx(probability)


@pytest.mark.parametrize(("pattern", "message"), [("a/0", "shares a disjunction"), ('@include "x"', "cannot be")])
def test_a_refused_pattern_removes_nothing(pattern, message):
    program = pdatalog.Program("0.1::a. 0.2::a; 0.3::b.")
    with pytest.raises(pdatalog.Error, match=message):
        program.retract(pattern)
    assert program.probability("a") == pytest.approx(0.28)
