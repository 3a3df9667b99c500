"""Extreme and mangled input gives answers or a `pdatalog.Error`, never anything else."""

import contextlib
import io
import random
import re

import pytest
from hypothesis import given, settings, strategies as st

import pdatalog
from pdatalog.common import limits
from programs import CASES

REFUSED = {
    "brackets": ("p :- " + "(" * 5000 + "q" + ")" * 5000 + ".", "nested more than"),
    "negations": ("p :- " + "not " * 5000 + "q.", "nested more than"),
    "sums": ("p(" + "1+" * 5000 + "1).", "nested more than"),
    "arity": ("p(" + "a," * limits.ARITY + "a).", "the limit is 255"),
    "goals": ("q. p :- " + "q, " * limits.GOALS_IN_A_BODY + "q.", "the limit is 1000"),
    "digits": ("p(" + "9" * 5000 + ").", "beyond the limit"),
    "power": ("p(9 ** 9 ** 9). ?- p(X).", "beyond the limit"),
    "counting": ("n(0). n(X+1) :- n(X). ?- n(X).", "rule for `n` keeps making new numbers"),
    "asking": ("n(X) :- Y = X + 1, n(Y). ?- n(0).", "rule for `n` keeps making new numbers"),
    "doubling": ("n(1). n(X+Y) :- n(X), n(Y). ?- n(X).", "rule for `n` keeps making new numbers"),
    "tuples": ("n(X) :- between(1,2000,X). p(X,Y) :- n(X), n(Y). ?- p(X,Y).", "`p` has more than"),
}


@pytest.fixture
def low_limits(monkeypatch):
    for name, value in {"COUNTING_ROUNDS": 300, "TUPLES": 1_000_000, "COUNTED_NUMBERS": 500}.items():
        monkeypatch.setattr(limits, name, value)


@pytest.mark.parametrize("name", REFUSED)
def test_input_past_a_limit_is_refused(name, low_limits):
    text, message = REFUSED[name]
    with pytest.raises(pdatalog.Error, match=message):
        pdatalog.Program(text).run()


DEPTH = limits.NESTING - 2
ACCEPTED = {
    "negations": "0.5 q. p :- " + "not " * DEPTH + "q.",
    "junctions": "0.5 q. p :- " + "(q, (q ; " * (DEPTH // 4) + "q" + "))" * (DEPTH // 4) + ".",
    "sums": f"0.5 p :- {'1+' * (DEPTH - 1)}1 = {DEPTH}.",
    "arity": f"0.5 q({','.join('a' * limits.ARITY)}). p :- q({','.join('_' * limits.ARITY)}).",
    "goals": "0.5 q(0). p :- " + ", ".join(f"q(X{i}), X{i} < 1" for i in range(100)) + ".",
    "strata": "0.5 p0(a). p :- p1500(a)." + "".join(f"p{i + 1}(X) :- p{i}(X), not p0(b)." for i in range(1500)),
    "counted recursion": "0.5 r(0,a). p :- r(_,a). r(B,a) :- n(B), A = B - 1, r(A,a). n(B) :- between(1,9000,B).",
    "recursion": "0.5 r(0). p :- r(20000). e(A,B) :- between(1,20000,B), A = B-1. r(B) :- r(A), e(A,B).",
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_input_within_the_limits_is_answered(name):
    assert pdatalog.Program(ACCEPTED[name]).probability("p") == 0.5


SEEDS = [re.sub(r"^%.*\n", "", text, flags=re.M) for text in CASES.values() if not re.search(r"\d{4}", text)]
TOKEN = re.compile(r"\d+\.\d+|\w+|'[^']*'|:-|\?-|::|\\\+|\s+|.")
PIECES = [*sorted({token for text in SEEDS for token in TOKEN.findall(text)}), *"\0\\\"'\u2028\ud800É٣", "/*", "()"]


def mutated(rng):
    tokens = TOKEN.findall(rng.choice(SEEDS))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        # Swapping like for like keeps the syntax, and so reaches the later stages.
        alike = [t for t in tokens + PIECES[:: rng.randint(1, 40)] if _kind(t) == _kind(tokens[at])]
        changes = [[], [rng.choice(PIECES)], [tokens[at], rng.choice(PIECES)], *[[rng.choice(alike)]] * 6]
        tokens[at : at + 1] = rng.choice(changes) or [" "]
    return "".join(tokens)


def _kind(token):
    return token[0].isalnum(), token[0].isupper(), token[0].isdigit(), token.isspace()


@settings(max_examples=25 * settings().max_examples)
@given(st.integers(0, 2**32))
def test_mutated_programs(low_limits, seed):
    text = mutated(random.Random(seed))
    with contextlib.suppress(pdatalog.Error):
        for table in pdatalog.Program(text).run():
            assert all(0 <= answer.lower <= answer.probability <= answer.upper <= 1 for answer in table)
    findings = pdatalog.check(io.BytesIO(text.encode(errors="replace")))
    assert all(str(finding) for finding in findings)
