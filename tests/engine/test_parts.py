"""Splitting an open query, and pruning a closure, against answering it whole."""

import random
import threading

import pyarrow.parquet
import pytest
from hypothesis import given, strategies
from places import EXAMPLES

import pdatalog
from pdatalog.engine import partition

CLOSURES = [
    "p(X, Y) :- e(X, Y). p(X, Y) :- p(X, Z) & e(Z, Y).",
    "p(X, Y) :- e(X, Y). p(X, Y) :- e(X, Z) & p(Z, Y).",
    "p(X, Y) :- e(X, Y). p(X, Y) :- p(X, Z) & p(Z, Y).",
    "p(X, Y) :- e(X, Y) ; f(X, Y). p(X, Y) :- p(X, Z) & e(Z, Y). p(X, Y) :- p(X, Z) & f(Z, Y).",
    "0.9 p(X, X) :- e(X, _). p(X, Y) :- p(X, Z) & e(Z, Y). p(X, Y) :- p(X, Z) & e(Y, Z).",
    "p(X, X) :- f(X, _). p(X, Y) :- p(X, Z) & e(Z, Y) & up(Y). 0.8 up(X) :- e(_, X).",
    # One event stands behind every edge, so a path is no less likely than its first step.
    "0.4 on. g(X, Y) :- t(X, Y) & on. p(X, Y) :- g(X, Y). p(X, Y) :- p(X, Z) & g(Z, Y).",
    "@exclusive g(X, Y) per X. 0.1 g(X, Y) :- t(X, Y). p(X, Y) :- g(X, Y). p(X, Y) :- p(X, Z) & g(Z, Y).",
    "p(X, Y) :- f(X, Y). p(X, Y) :- e(X, Z) & p(Z, Y).",
    "p(X, Y) :- e(X, Y). p(X, Y) :- p(X, Z) & e(Z, Y). 0.7 p(n0, far).",
    "p(X, Y) :- e(X, Z) & f(Z, Y) & not e(Y, X). p(7, Y) :- t(_, Y).",
    "p(X, Y) :- t(X, Y). p(X, Y) :- p(X, Z) & t(Z, Y).",
]


def graph(seed, size=9):
    """A tree with edges in both directions, and a few more."""
    draw = random.Random(seed)
    pairs = [(draw.randrange(child), child) for child in range(1, size)]
    pairs += [(draw.randrange(size), draw.randrange(size)) for _ in range(draw.randrange(3))]
    edges = [pair for a, b in pairs for pair in ((a, b), (b, a)) if draw.random() < 0.85]
    lines = [f"{draw.choice([0.1, 0.3, 0.6, 0.9])} {draw.choice('eeef')}(n{a}, n{b}). t(n{a}, n{b})." for a, b in edges]
    return "0.5 e(n0, n1). 0.5 f(n1, n0). t(n0, n1).\n" + "\n".join(lines)


@pytest.fixture
def eager(monkeypatch):
    """Makes every open query worth splitting."""

    def patch(fewest):
        for name, value in {"_FEWEST_VALUES": fewest, "_ROWS_PER_PART": 10, "_REPEATED_SHARE": 1e9}.items():
            monkeypatch.setattr(partition, name, value)
        monkeypatch.setattr(partition, "_FEWEST_PARTS", 1)
        monkeypatch.setattr(partition, "_VALUES_PER_PROBE", 1)

    return patch


@given(strategies.sampled_from(CLOSURES), strategies.integers(0, 10**6), strategies.sampled_from([0, 0.02, 0.1, 0.3]))
def test_parts_give_the_whole(eager, rules, seed, floor):
    found = []
    for fewest in (1000, 1):
        eager(fewest)
        answers = pdatalog.Program(graph(seed) + rules).query("p(X, Y)", min_probability=floor)
        found.append({answer.answer: answer.probability for answer in answers})
        assert (answers.probabilities[:-1] >= answers.probabilities[1:]).all()
    assert found[1] == pytest.approx(found[0], abs=1e-9)


@pytest.mark.parametrize("earlier", ["q(X)", "p(X, Y)", "p(X, Y) & X != Y"])
def test_earlier_queries_do_not_change_the_parts(monkeypatch, tmp_path, earlier):
    monkeypatch.setattr(partition, "_ROWS_PER_PART", 2000)
    text = "p(X, Y) :- a(X) & b(Y). q(Z) :- a(X) & a(Y) & Z = 1000 * X + Y."
    text += "".join(f"a({i}). " for i in range(300)) + "".join(f"b({i}). " for i in range(80))
    used, counts = pdatalog.Program(text), []
    used.query(earlier)
    for name, program in {"fresh": pdatalog.Program(text), "used": used}.items():
        program.write_parts(tmp_path / name, ["p(A, B)"])
        counts.append(len(list((tmp_path / name).iterdir())))
    assert counts[0] == counts[1] > 3


def test_the_likely_pairs_of_a_large_tree():
    size = 30_000
    program = pdatalog.load("implication", params={"down": 0.1, "up": 0.2})
    program.add_facts("subcategory", [((child - 1) // 2, child) for child in range(1, size)])
    answers = program.query("globalimply(A, B)", min_probability=0.01)
    counts = {chance: int((answers.probabilities == chance).sum()) for chance in (1, 0.2, 0.1, 0.04, 0.02, 0.01)}
    assert counts == {1: size, 0.2: size - 1, 0.1: size - 1, 0.04: size - 3, 0.02: size - 2, 0.01: size - 3}
    assert len(answers) == sum(counts.values()) and answers.is_exact
    with pytest.raises(pdatalog.BudgetError, match="more than 100,000,000 answers"):
        program.query("globalimply(A, B)")


def test_a_folder_of_parts_reads_as_one_table(cli, eager, tmp_path):
    eager(1)
    (tmp_path / "p.pdl").write_text(graph(1) + CLOSURES[0] + "0.5 e(1, 2.5). 0.5 e(2, '2'). ?- p(X, Y). ?- e(n0, Z).")
    for _ in range(2):
        assert cli("run", tmp_path / "p.pdl", "--output", f"{tmp_path}/out.parquet/")[:2] == (0, "")
    table, whole = pyarrow.parquet.read_table(tmp_path / "out.parquet"), pdatalog.load(tmp_path / "p.pdl").run()
    expected = sorted((answer.answer, answer.probability) for answers in whole for answer in answers)
    assert sorted(zip(table["answer"].to_pylist(), table["probability"].to_pylist())) == expected
    assert len(list((tmp_path / "out.parquet").iterdir())) > 2
    assert cli("run", tmp_path / "p.pdl", "-q", "p(X, Y)", "--output", tmp_path / "out.parquet")[0] == 0
    reread = pdatalog.Program("@input out(x, y) weight probability.", facts=tmp_path).query("out(X, Y)")
    assert [answer[1:] for answer in reread] == [answer[1:] for answer in whole[0]]


def test_a_folder_with_other_files_is_left_alone(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, error = cli(
        "run", "implication", "--facts", EXAMPLES / "catalogue", "-q", "category(X)", "--output", tmp_path
    )
    assert status == 1 and "holds other files" in error and [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_threads_share_a_program(eager):
    eager(1)
    text, goals = graph(3, 14) + CLOSURES[3], ["p(X, Y)", *(f"p(n{i}, Y)" for i in range(7)), "p(X, n1) | e(n0, n1)"]
    expected = {goal: list(pdatalog.Program(text).query(goal)) for goal in goals}
    program, found, start = pdatalog.Program(text), {}, threading.Barrier(len(goals))

    def ask(goal):
        start.wait()
        found[goal] = list(program.query(goal))

    threads = [threading.Thread(target=ask, args=[goal]) for goal in goals]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == expected
