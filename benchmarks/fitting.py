"""Times `fit` on many entities, and on a weight for each row of a table. Each runs in a process of its own."""

import resource
import subprocess
import sys
import time

import numpy as np

import pdatalog

ILLNESS = """
t(_)::flu(P) :- person(P).
t(_)::fever(P) :- flu(P).
t(_)::fever(P) :- person(P).
t(_)::cough(P) :- flu(P).
"""


def entities(random, named=False, size=20_000):
    flu = random.random(size) < 0.3
    fever = flu & (random.random(size) < 0.8) | (random.random(size) < 0.1)
    truths = {"flu": flu, "fever": fever, "cough": flu & (random.random(size) < 0.6)}
    text = ILLNESS
    for number in range(4 * named):
        text = f"@param p{number} = 0.5." + text.replace("t(_)", f"p{number}", 1)
    program = pdatalog.Program(text)
    program.add_facts("person", np.arange(size))
    seen = [
        {f"{name}({n})": bool(truth[n]) for name, truth in truths.items() if random.random() < 0.7} for n in range(size)
    ]
    return program, seen


def rows(random, named=False, size=10_000):
    """Each example sees whether one link works, or whether it and the next both do."""
    text = "t(_,X)::works(X) :- link(X)."
    if named:
        text = "".join(f"@param w{n} = 0.5. w{n}::works({n}).\n" for n in range(size))
    program, chances = pdatalog.Program(text + "both(X) :- works(X), Y = X + 1, works(Y)."), random.random(size)
    program.add_facts("link", np.arange(size))
    seen = [{f"works({n})": random.random() < chances[n]} for n in range(size) for _ in range(5)]
    return program, seen + [{f"both({n})": random.random() < chances[n] * chances[n + 1]} for n in range(size - 1)]


def measure(name, named):
    program, examples = {"entities": entities, "rows": rows}[name](np.random.default_rng(0), named == "@param")
    started, used = time.perf_counter(), time.process_time()
    learned = program.fit(examples)
    print(
        f"{name}, {named}: {len(learned):,} weights from {len(examples):,} examples in "
        f"{time.perf_counter() - started:.1f} s ({time.process_time() - used:.1f} s of CPU), "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB; "
        f"log-likelihood {learned.log_likelihood:.4f}, converged: {learned.converged}"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    for work in () if sys.argv[1:] else ("entities", "rows"):
        for way in ("t", "@param"):
            subprocess.run([sys.executable, __file__, work, way], check=True)
