"""Times compiled queries, gradients and learning, beside KLay and pyAgrum if the peers' environment has them.

Times are processor seconds on one thread, after a first run that loads the kernels.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from peers import PEER_PYTHON, has_peer
from workloads import generate

import pdatalog

CASES, SETS_OF_EVIDENCE = 64, 10_000
INPUTS = {"digits": "digit(_,_,_)", "daggrid": "edge(_,_)", "cycgrid": "edge(_,_)"}
INPUTS["smokers"] = ["stress(_)", "influences(_,_)", "asthma(_)"]
COMPARED = ["digits_1", "digits_2", "daggrid_6", "cycgrid_4", "smokers_8"]
LARGER = ["digits_3", "daggrid_10", "cycgrid_5", "smokers_20"]


def seconds(work, least=0.5):
    """The median of as many runs as fit."""
    work()
    times = []
    while sum(times) < least or len(times) < 3:
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))


def peer(package, job, limit):
    """What `compiled_peers.py` prints for the job, or None."""
    if not has_peer(package):
        return None
    command = [PEER_PYTHON, Path(__file__).with_name("compiled_peers.py"), package]
    try:
        done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return None
    print(done.stderr[-500:] * bool(done.returncode), end="", file=sys.stderr)
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def layers(names, limit):
    limit *= has_peer("klay")
    print(f"Forward and backward, {CASES} cases\nworkload     compile s    ours ms    KLay ms  ratio")
    ratios = []
    for name in names:
        text, rng = generate(name), np.random.default_rng(0)
        started = time.process_time()
        goal = re.search(r"query\((.*)\)\.", text)[1]
        query = pdatalog.Program(text).compile(goal, inputs=INPUTS[name.partition("_")[0]])
        planning = time.process_time() - started
        weights = query.weights * rng.uniform(0.5, 1, (CASES, len(query.inputs)))
        if name.startswith("digits"):
            weights = rng.dirichlet(np.ones(10), (CASES, len(query.inputs) // 10)).reshape(CASES, -1)
        upstream = rng.normal(size=(CASES, len(query.answers)))
        ours = seconds(lambda q=query, w=weights, u=upstream: (q(w), q.gradient(w, u)))
        row = f"{name:12} {planning:9.2f} {1000 * ours:10.2f}"
        if limit and (found := peer("klay", {"text": text, "cases": CASES}, limit)):
            assert np.allclose([found["answers"].get(answer, 0) for answer in query.answers], query()[0], atol=1e-5)
            ratios.append(found["seconds"] / ours)
            row += f" {1000 * found['seconds']:10.1f} {ratios[-1]:6.1f}"
        print(row + (f"  KLay: no result in {limit:g} s" if limit and not found else ""), flush=True)
    if len(ratios) == len(names):
        print(f"geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.1f}")


def gradients():
    grid = iter(range(1000))
    text = re.sub(
        r"([\d.]+)::(.*)",
        lambda m: "@param p{0} = {1}. p{0}::{2}".format(next(grid), *m.groups()),
        generate("daggrid_11"),
    )
    chain = "".join(f"@param p{n} = 0.99. p{n}::edge({n},{n + 1}).\n" for n in range(300))
    for title, program, goal in [
        ("300 parameters on a chain", chain + "path(0). path(Y) :- path(X), edge(X,Y).", "path(300)"),
        ("320 parameters on a grid", text, "path(n0_0,n10_10)"),
        ("one parameter over 100,000 events", "@param p = 1e-5. p::bad(X) :- between(1,100000,X). q :- bad(_).", "q"),
    ]:
        fresh = iter([pdatalog.Program(program) for _ in range(4)])
        print(f"gradient, {title}: {seconds(lambda f=fresh, g=goal: next(f).gradient(g), 0):.2f} s", flush=True)


def learning(count=20_000):
    rng = np.random.default_rng(0)
    text = f"@param p = 0.5. person(X) :- between(1,{count},X). p::ill(X) :- person(X)."
    text += " 0.9::fever(X) :- ill(X). 0.1::fever(X) :- person(X)."
    fevers = (rng.random(count) < 0.3 * 0.91 + 0.7 * 0.1).tolist()
    started = time.process_time()
    learned = pdatalog.Program(text).fit([{f"fever({n})": truth} for n, truth in enumerate(fevers, 1)])
    print(f"fit, {count:,} examples about as many entities: {time.process_time() - started:.2f} s, {learned}")


def posteriors(path):
    """`path` has a Bayesian network as disjunctions over atoms `variable(state)`."""
    text, rng = re.sub(r"(evidence|query)\(.*", "", path.read_text()), np.random.default_rng(0)
    names = list(dict.fromkeys(re.findall(r"::(\w+)\(", text)))
    leaves = [name for name in names if not re.search(rf":-.*\b{name}\(", text)]
    program = pdatalog.Program(text + "".join(f"state({name},S) :- {name}(S).\n" for name in names))
    query = program.compile("state(V,S)", observe=[f"state({name},_)" for name in leaves])
    evidence, sets = np.full((SETS_OF_EVIDENCE, len(query.observed)), np.nan), [{} for _ in range(SETS_OF_EVIDENCE)]
    for name in leaves:
        states = [n for n, atom in enumerate(query.observed) if atom.startswith(f"state({name},")]
        for case, column in enumerate(rng.choice(states, SETS_OF_EVIDENCE).tolist()):
            if rng.random() < 0.5:
                evidence[case, column], sets[case][name] = 1, query.observed[column][:-1].partition(",")[2]
    ours = seconds(lambda: query(evidence=evidence))
    print(f"all posteriors of {path.stem} under {SETS_OF_EVIDENCE:,} sets of evidence: {ours:.3f} s", flush=True)
    if found := peer("pyagrum", {"text": text, "sets": sets}, 120):
        assert np.allclose(
            [found["answers"][answer] for answer in query.answers], query(None, evidence[-1])[0], atol=1e-6
        )
        print(f"pyAgrum: {found['seconds']:.2f} s, ratio {found['seconds'] / ours:.0f}")


def main():
    parts = ["layers", "larger", "gradients", "learning"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}, or a network's file; by default all the first")
    parser.add_argument("--limit", type=float, default=30, help="seconds that KLay may take for a workload; 0 skips it")
    options = parser.parse_args()
    # Kernels are interpreted until there has been enough work.
    query = pdatalog.Program(generate("digits_2")).compile("total(S)", inputs=INPUTS["digits"])
    query.gradient(np.tile(query.weights, (1000, 1)), np.ones(len(query.answers)))
    for part in options.parts or parts:
        if part in ("layers", "larger"):
            layers(COMPARED if part == "layers" else LARGER, options.limit)
        elif part in parts:
            {"gradients": gradients, "learning": learning}[part]()
        else:
            posteriors(Path(part))


if __name__ == "__main__":
    main()
