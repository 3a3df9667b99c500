"""A row is an error if one of its goals fails and none is false, in whatever order and nesting they stand."""

import itertools
import random

import pytest

import pdatalog

VALUES = [0, 1, 2, 3, "t"]
# Python fails where the language does: on text in arithmetic or in an ordering, and on division by zero.
TESTS = {
    "X > 1": lambda x, y: x > 1,
    "Y < 3": lambda x, y: y < 3,
    "2 / X > 1": lambda x, y: 2 / x > 1,
    "X / Y < 2": lambda x, y: x / y < 2,
    "X != t": lambda x, y: x != "t",
    "Y != t": lambda x, y: y != "t",
    "X - Y > 0": lambda x, y: x - y > 0,
    "X / 2 > 0": lambda x, y: x / 2 > 0,
}


def outcome(text, negated, row):
    try:
        return TESTS[text](*row) != negated
    except TypeError, ZeroDivisionError:
        return None


@pytest.mark.parametrize("seed", range(60))
def test_any_order_and_nesting(seed):
    rng = random.Random(seed)
    rows = rng.sample(list(itertools.product(VALUES, VALUES)), 4)
    chosen = [(text, rng.random() < 0.2) for text in rng.sample(list(TESTS), 3)]
    lines, goals = [f"e({x}, {y})." for x, y in rows], ["e(X, Y)"]
    for number, (text, negated) in enumerate(chosen):
        lines.append(f"call{number}(X, Y) :- inner{number}(X, Y). inner{number}(X, Y) :- {text}.")
        goals.append("not " * negated + rng.choice([text, f"({text} ; fail)", f"call{number}(X, Y)"]))
    rng.shuffle(goals)
    program = pdatalog.Program("\n".join([*lines, f"r(X, Y) :- {' & '.join(goals)}."]))
    outcomes = {row: {outcome(*test, row) for test in chosen} for row in rows}
    if any(None in found and False not in found for found in outcomes.values()):
        with pytest.raises(pdatalog.ProgramError, match=r"text|division"):
            program.query("r(X, Y)")
    else:
        expected = {f"r({x},{y})" for (x, y), found in outcomes.items() if found == {True}}
        assert {answer.answer for answer in program.query("r(X, Y)")} == expected


@pytest.mark.parametrize("counting", ["between(1, 2, X)", "X =:= 1"])
@pytest.mark.parametrize(
    "source",
    ["X = t", "named(X)", "copied(X)", "e(Y) & X = Y", "X = Y & Y = t"],
)
def test_counting_meets_text_that_an_equation_gives(counting, source):
    rules = "e(1). e(2). e(3). e(4). e(t). named(X) :- X = t. copied(X) :- e(Y) & Y = X."
    for body in (f"{counting} & {source}", f"{source} & {counting}"):
        with pytest.raises(pdatalog.ProgramError, match="t is text"):
            pdatalog.Program(f"{rules} r(X) :- {body}.").query("r(X)")


def test_counting_meets_the_text_of_a_model():
    program = pdatalog.Program(
        "label(a, 1). label(b, t). word(a, u). word(b, v). word(c, u)."
        "@model topic(Doc, Class) from label with method = bayes. @feature topic: words(D, T) :- word(D, T)."
    )
    with pytest.raises(pdatalog.ProgramError, match="t is text"):
        program.query("between(1, 2, C) & topic(D, C)")
