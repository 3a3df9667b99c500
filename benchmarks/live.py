"""A program as a service uses it: many point queries, and changes between them.

python benchmarks/live.py [SHAPE...] [--queries N] [--changes N]
"""

import argparse
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import psutil

import pdatalog

ROWS = 120_000
PEOPLE = ITEMS = 40_000
# The rules, the goal and its evidence. Each is asked for one `U` at a time.
SHAPES = {
    "joins": ("suggest(U, J) :- friend(U, F) & likes(F, I) & similar(I, J).", "suggest(U, J)", None),
    "goal": ("", "friend(U, F) & likes(F, I) & similar(I, J)", None),
    "negation": ("new(U, I) :- friend(U, F) & likes(F, I) & not likes(U, I).", "new(U, I)", None),
    "recursion": (
        "near(U, F, 1) :- friend(U, F). near(U, G, N + 1) :- near(U, F, N) & N < 3 & friend(F, G).",
        "near(U, F, 3)",
        None,
    ),
    "evidence": ("offer(U, I) :- friend(U, F) & likes(F, I).", "offer(U, I)", ["friend(U, _)"]),
    "aggregate": (
        "offer(U, I) :- friend(U, F) & likes(F, I). total(U, sum<P>) :- P = prob(offer(U, I)).",
        "total(U, S)",
        None,
    ),
}


def made(rules: str) -> tuple[pdatalog.Program, dict[str, list[tuple[str, str]]]]:
    random, program, tables = np.random.default_rng(0), pdatalog.Program(rules), {}
    for name, (left, right) in {"friend": "uu", "likes": "ui", "similar": "ii"}.items():
        pairs = zip(np.arange(ROWS) % PEOPLE, random.integers(ITEMS // 3, size=ROWS) * 3 + np.arange(ROWS) // PEOPLE)
        tables[name] = [(f"{left}{first}", f"{right}{second}") for first, second in pairs]
        program.add_facts(name, tables[name], weight=random.uniform(0.05, 0.95, ROWS))
    return program, tables


def milliseconds(work: Callable[[int], object], count: int) -> list[float]:
    """Of processor time."""
    times = []
    for number in range(count):
        started = time.process_time()
        work(number)
        times.append(1000 * (time.process_time() - started))
    return times


def megabytes() -> str:
    return f"{psutil.Process().memory_info().rss / 1e6:.0f} MB"


def measure(shape: str, queries: int, changes: int) -> None:
    rules, goal, evidence = SHAPES[shape]
    program, tables = made(rules)

    def ask(user: int, asked: pdatalog.Program = program) -> None:
        asked.query(goal, bind={"U": f"u{user % PEOPLE}"}, evidence=evidence)

    def what_if(user: int) -> None:
        (twin := program.copy()).remove_facts("friend", [tables["friend"][changes + user]])
        ask(changes + user, twin)

    times = milliseconds(ask, queries)
    print(f"{shape}: first query {times[0]:.0f} ms, median {median(times):.2f} ms; ", end="")
    print(f"around the 100th {median(times[50:150]):.2f} ms, the last 100 {median(times[-100:]):.2f} ms; {megabytes()}")
    edits: dict[str, Callable[[int], object]] = {
        "add": lambda user: program.add_facts("friend", [(f"u{user}", f"new{user}")], weight=[0.5]),
        "reweight": lambda user: program.add_facts("likes", [tables["likes"][user]], weight=[0.5], replace=True),
        "remove": lambda user: program.remove_facts("friend", [tables["friend"][user]]),
        "retract": lambda user: program.retract("likes({}, {})".format(*tables["likes"][changes + user])),
    }
    for name, edit in edits.items():
        times = milliseconds(lambda user, edit=edit: (edit(user), ask(user)), changes)
        print(f"  {name} a row and ask: {median(times):.1f} ms; {megabytes()}")
    print(f"  copy, remove a row and ask: {median(milliseconds(what_if, changes)):.1f} ms; {megabytes()}")


def measure_adding() -> None:
    for text in ("0.5::edge(n{0}, n{1}).", "0.5::event{0}.", "0.9::step{1}(X) :- step{0}(X) & not edge(X, n{0})."):
        program = pdatalog.Program("path(X, Y) :- edge(X, Y). path(X, Y) :- path(X, Z) & edge(Z, Y).")
        times = milliseconds(lambda number, add=program.add, text=text: add(text.format(number, number + 1)), 3000)
        print(f"3,000 calls of add, like `{text.format(1, 2)}`: {sum(times) / 1000:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=[*SHAPES, "add"])
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--changes", type=int, default=200)
    options = parser.parse_args()
    for each in options.shapes or [*SHAPES, "add"]:
        measure_adding() if each == "add" else measure(each, options.queries, options.changes)
