import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from places import EXAMPLES

import pdatalog

PATHS = """
0.5 edge(a,b). 0.5 edge(b,c). 0.2 edge(a,c). 0.25 edge(c,1).
path(X,Y) :- edge(X,Y).
path(X,Y) :- path(X,Z) & edge(Z,Y).
"""
# Reachability in a complete graph of 30 nodes is beyond every exact method.
TANGLE = "n(X) :- between(1,30,X). 0.03 e(X,Y) :- n(X), n(Y). r(1). r(Y) :- r(X), e(X,Y)."


def test_answers_are_ranked_columns():
    answers = pdatalog.Program(PATHS).query("path(a, X)")
    assert answers.column("X").tolist() == ["b", "c", 1]
    assert answers.probabilities.tolist() == [0.5, 0.4, 0.1]
    assert answers[-1] == ("path(a,1)", {"X": 1}, 0.1, 0.1, 0.1, "exact")
    assert answers[2:].column("X").dtype == np.int64
    assert answers.to_pandas().columns.tolist() == ["X", "probability", "lower", "upper", "method"]


def test_ties_come_in_the_standard_order_whatever_the_clauses_order():
    facts = ["0.5 p(b).", "0.5 p(10).", "0.5 p(a).", "0.5 p(9)."]
    for text in (facts, facts[::-1]):
        assert pdatalog.Program(" ".join(text)).query("p(X)").column("X").tolist() == [9, 10, "a", "b"]


def test_evidence_applies_to_one_query_only():
    program = pdatalog.Program(PATHS)
    assert program.probability("path(a,c)", evidence="not edge(a,b)") == 0.2
    assert program.probability("path(a,c)") == 0.4


def test_a_change_reaches_repeated_queries():
    program = pdatalog.Program(PATHS)
    assert program.query("path(a,X)") is program.query("path(a,X)")
    program.add("edge(a,c).")
    assert program.probability("path(a,c)") == 1
    program.add_facts("edge", [("c", "d")], weight=[0.5])
    assert program.probability("path(a,d)") == 0.5


@pytest.mark.parametrize("text", ["edge(a,c). p(", "edge(a,c). 2::q.", "edge(a,c). n(count<X>) :- edge(X,_)."])
def test_a_failed_add_changes_nothing(text):
    program = pdatalog.Program(PATHS)
    with pytest.raises(pdatalog.ProgramError):
        program.add(text)
    assert program.probability("path(a,c)") == 0.4


def test_a_failed_query_spoils_no_later_one():
    program = pdatalog.Program("n(0). n(2). inverse(X, 1 / X) :- n(X).")
    for _ in range(2):
        with pytest.raises(pdatalog.ProgramError, match="division by zero"):
            program.query("inverse(X, Y)")
    assert program.query("inverse(2, Y)").column("Y").tolist() == [0.5]


def test_a_threshold_keeps_what_is_exactly_on_it():
    program = pdatalog.Program("0.1 a. 0.7 b. c :- a, b.")
    assert len(program.query("c", min_probability=0.07)) == 1


@pytest.mark.parametrize("options", [{"method": "exakt"}, {"top": -1}, {"tolerance": 0}, {"limit": 3}, {"seed": 0.5}])
def test_bad_options(options):
    with pytest.raises(pdatalog.UsageError):
        pdatalog.Program(PATHS).query("path(a,b)", **options)


def test_probability_is_exact_or_says_why_not():
    program = pdatalog.Program(TANGLE)
    with pytest.raises(pdatalog.UsageError, match="variable `X`"):
        program.probability("r(X)")
    with pytest.raises(pdatalog.BudgetError, match="would need"):
        program.probability("r(2)", budget=0.5)
    answer = program.query("r(2)", seed=1, method="sample")[0]
    assert answer.lower < answer.upper
    assert answer.lower <= program.probability("r(2)", tolerance=0.002, budget=2) <= answer.upper
    assert pdatalog.Program(TANGLE).query("r(2)", seed=1, method="sample")[0] == answer
    assert program.query("r(2)", seed=2, method="sample")[0] != answer


def test_auto_chooses_for_each_group_of_answers():
    program = pdatalog.Program(TANGLE + "0.5 s(easy). s(hard) :- r(2).")
    assert {each.bindings["X"]: each.method for each in program.query("s(X)")} == {"easy": "exact", "hard": "sample"}


def test_rare_evidence_is_estimated_with_an_interval():
    """The alarm says no more than that its one cause holds, which is likely enough to be sampled directly."""
    (rare,) = pdatalog.Program(TANGLE + "1e-9 alarm :- r(2). evidence(alarm).").query("r(3)", tolerance=0.05)
    (plain,) = pdatalog.Program(TANGLE).query("r(3)", evidence="r(2)", tolerance=0.05)
    assert rare.method != "exact" and rare.upper - rare.lower <= 0.11
    assert max(rare.lower, plain.lower) <= min(rare.upper, plain.upper)


def test_what_follows_from_an_estimate_is_estimated():
    program = pdatalog.Program(TANGLE)
    estimate = program.query("r(2)")[0].probability
    program.add(f"""
        limit(low, 0.01). limit(near, {estimate + 0.001}). limit(high, 0.9).
        chance(P) :- P = prob(r(2)).
        over(L) :- chance(P), limit(L, T), P > T.
    """)
    assert [answer[1:] for answer in program.query("over(L)")] == [
        ({"L": "low"}, 1, 1, 1, "sample"),
        ({"L": "near"}, 0, 0, 1, "sample"),
    ]
    assert [answer[1:] for answer in program.query("chance(P)")] == [({"P": estimate}, 1, 1, 1, "sample")]


def test_threads_can_share_a_program():
    program = pdatalog.Program("0.9 e(A,B) :- between(1,40,B), A = B - 1. r(0). r(B) :- r(A), e(A,B).")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(program.probability, [f"r({n})" for n in range(40)]))
    assert found == pytest.approx(0.9 ** np.arange(40))


def test_implication_weighs_the_union_of_its_tables():
    program = pdatalog.load("implication", params={"down": 0.2})
    program.add_facts("subcategory", [("a", "b"), ("b", "b"), ("z", "z")])
    program.add_facts("crosslink", [("a", "b"), ("b", "c")])
    found = {tuple(each.bindings.values()): each.probability for each in program.query("globalimply(A,B)")}
    down = {("a", "b"): 0.2, ("b", "c"): 0.2, ("a", "c"): 0.04}
    up = {("b", "a"): 0.5, ("c", "b"): 0.5, ("c", "a"): 0.25}
    assert found == {(c, c): 1 for c in "abcz"} | down | up


def test_a_real_catalogue_is_exact_from_either_end(shared):
    program = pdatalog.load("implication", facts=shared / "data" / "awesome")
    source = "'Awesome/Platforms/Linux'"
    answers = program.query(f"globalimply({source}, X)")
    assert answers.is_exact and len(answers) == 2953
    for answer in answers[::600]:
        backwards = program.query(answer.answer.replace(source, "X", 1))
        assert backwards.probabilities[backwards.column("X") == source.strip("'")] == pytest.approx(answer.probability)


def test_a_small_program_loads_nothing_heavy():
    script = f"""
import sys, pdatalog
assert pdatalog.load({str(EXAMPLES / "frommholz_figure5.pdl")!r}).run()[0][0].probability == 0.13095
print(*{{"numba", "scipy", "sympy", "pyarrow"}} & set(sys.modules), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""
