"""The peers' side of `compiled.py`. It runs in their environment, reads a job as JSON, and prints what it found."""

import json
import re
import sys
import time
from collections import defaultdict


def klay(text, cases):
    """ProbLog's SDD of each answer with the evidence, as one circuit over real numbers."""
    import klay
    import torch
    from problog.evaluator import SemiringProbability
    from problog.program import PrologString
    from problog.sdd_formula import SDD

    torch.set_num_threads(1)
    formula, circuit = SDD.create_from(PrologString(text)), klay.Circuit()
    manager, queries = formula.get_manager(), list(formula.queries())
    given = manager.conjoin(formula.get_constraint_inode(), *(formula.get_inode(n) for _, n in formula.evidence()))
    for root in [given, *(manager.conjoin(given, formula.get_inode(node)) for _, node in queries)]:
        circuit.add_sdd(root)
    module, chances = circuit.to_torch_module("real", compile=False), formula.extract_weights(SemiringProbability())
    positive, negative = torch.tensor([chances[formula.var2atom[v]] for v in sorted(formula.var2atom)]).T
    positive, negative = (side.repeat(cases, 1).requires_grad_() for side in (positive, negative))
    times = []
    while len(times) < 4 or sum(times[1:]) < 0.5:
        started = time.process_time()
        counts = module(positive, negative)
        answers = counts[:, 1:] / counts[:, :1]
        answers.sum().backward()
        times.append(time.process_time() - started)
    found = {str(name): chance for (name, _), chance in zip(queries, answers[0].tolist())}
    return {"seconds": sorted(times[1:])[len(times[1:]) // 2], "answers": found}


def pyagrum(text, sets):
    """Lazy propagation, with one engine for all sets of evidence."""
    import pyagrum

    rows, network = defaultdict(list), pyagrum.BayesNet()
    for heads, _, body in (line.partition(":-") for line in text.splitlines() if "::" in line):
        heads = re.findall(r"([\d.e-]+)::(\w+)\((\w+)\)", heads)
        rows[heads[0][1]].append((dict(re.findall(r"(\w+)\((\w+)\)", body)), {s: float(p) for p, _, s in heads}))
    states = {name: sorted({state for _, row in table for state in row}) for name, table in rows.items()}
    for name in rows:
        network.add(pyagrum.LabelizedVariable(name, name, states[name]))
    for name, table in rows.items():
        for parent in table[0][0]:
            network.addArc(parent, name)
        for parents, row in table:
            network.cpt(name)[parents or slice(None)] = [row.get(state, 0) for state in states[name]]
    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(1)
    started = time.process_time()
    for evidence in sets:
        engine.setEvidence(evidence)
        engine.makeInference()
        posteriors = [engine.posterior(name) for name in rows]
    seconds = time.process_time() - started
    found = {f"state({n},{s})": p for n, each in zip(rows, posteriors) for s, p in zip(states[n], each.tolist())}
    return {"seconds": seconds, "answers": found}


if __name__ == "__main__":
    print(json.dumps({"klay": klay, "pyagrum": pyagrum}[sys.argv[1]](**json.load(sys.stdin))))
