"""Learns the weights of the smokers workload from sampled worlds with half their atoms hidden, beside `problog lfi`."""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import PEER_PYTHON, has_peer
from workloads import smokers

WEIGHTS = {"stress": 0.3, "influences": 0.2, "asthma": 0.4}


def world(people, friends, rng):
    stress = {person: rng.random() < WEIGHTS["stress"] for person in people}
    influences = {pair: rng.random() < WEIGHTS["influences"] for pair in friends}
    smoking = {person for person in people if stress[person]}
    while new := {b for (a, b), holds in influences.items() if holds and a in smoking} - smoking:
        smoking |= new
    atoms = {f"influences({a},{b})": holds for (a, b), holds in influences.items()}
    for person in people:
        atoms[f"stress({person})"], atoms[f"smokes({person})"] = stress[person], person in smoking
        atoms[f"asthma({person})"] = person in smoking and rng.random() < WEIGHTS["asthma"]
    return "".join(f"evidence({atom},{str(holds).lower()}).\n" for atom, holds in atoms.items() if rng.random() < 0.5)


def timed(name, command, folder, limit):
    started = time.perf_counter()
    try:
        output = subprocess.run(command, cwd=folder, capture_output=True, timeout=limit)
    except subprocess.TimeoutExpired:
        print(f"{name}: no answer in {limit:g} s")
        return None
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.2f} s", " ".join((output.stdout or output.stderr).decode().split())[:200])
    return None if output.returncode else seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int)
    parser.add_argument("worlds", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--limit", type=float, default=60, help="seconds that ProbLog may take")
    options = parser.parse_args()
    text = re.sub(r"(evidence|query).*\n", "", smokers(options.people))
    people, friends = re.findall(r"person\((p\d+)\)", text), re.findall(r"friend\((p\d+),(p\d+)\)", text)
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "worlds.pl").write_text("---\n".join(world(people, friends, rng) for _ in range(options.worlds)))
        parameters = "".join(f"@param {name} = 0.5.\n" for name in WEIGHTS)
        Path(folder, "ours.pdl").write_text(parameters + re.sub(r"[\d.]+::(\w+)", r"\1::\1", text))
        Path(folder, "peer.pl").write_text(re.sub(r"[\d.]+::", "t(0.5)::", text))
        ours = timed(
            "pdatalog", [sys.executable, "-m", "pdatalog", "learn", "ours.pdl", "--examples", "worlds.pl"], folder, 120
        )
        lfi = [PEER_PYTHON, "-m", "problog", "lfi", "peer.pl", "worlds.pl"]
        peer = has_peer("problog") and timed("ProbLog", lfi, folder, options.limit)
    if ours and peer:
        print(f"ratio: {peer / ours:.1f}x")


if __name__ == "__main__":
    main()
