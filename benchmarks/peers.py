"""The commands that run a program on each engine, and how to read their answers."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Some peers have no build for our Python, so they live in an environment of their own; see peers.txt.
PEER_PYTHON = Path(os.environ.get("PDATALOG_PEERS", Path(__file__).parents[1] / ".peers"), "bin/python").absolute()
# Printing millions of answers would be most of the time, so these count them through the library.
COUNTED = ("tree_2806", "closure_3000")
_LIBRARY = "import pdatalog, sys; print('rows', len(pdatalog.load(sys.argv[1]).run()[0]))"
_DUCKDB = """
import duckdb, numpy, re, sys
source, target = numpy.array(re.findall(r"edge\\(n(\\d+),n(\\d+)\\)", open(sys.argv[1]).read()), "int32").T.copy()
edge = {"source": source, "target": target}
duckdb.sql("SET threads = 1")
print("rows", len(duckdb.sql('''WITH RECURSIVE path(x, y) AS (
    SELECT source, target FROM edge UNION SELECT x, target FROM path JOIN edge ON y = source
) SELECT * FROM path''').fetchnumpy()["x"]))
"""


class Engine(NamedTuple):
    name: str
    available: bool
    # The command, without the file, for a workload; None if the engine does not apply to it.
    command: Callable[[str], list[str] | None]
    answers: Callable[[str], dict[str, float]]
    translate: Callable[[str], str] = str


def has_peer(module: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return PEER_PYTHON.exists() and subprocess.run([PEER_PYTHON, "-c", probe]).returncode == 0


def _pairs(pattern: str) -> Callable[[str], dict[str, float]]:
    return lambda output: {atom: float(chance) for atom, chance in re.findall(pattern, output, re.M)}


def _our_answers(output: str) -> dict[str, float]:
    if output.startswith("rows"):
        return _pairs(r"(rows) (\d+)")(output)
    answers = list(map(json.loads, output.splitlines()))
    assert all(answer["method"] == "exact" for answer in answers), "an answer is not exact"
    return {answer["answer"]: answer["probability"] for answer in answers}


def _our_command(workload: str) -> list[str]:
    counted = workload in COUNTED
    return [sys.executable, *(["-c", _LIBRARY] if counted else ["-m", "pdatalog", "run", "--format", "jsonl"])]


def _problog_command(workload: str) -> list[str] | None:
    # Its d-DNNF compiler is the faster one on these families, and its SDDs on the others.
    compiler = "ddnnf" if workload.startswith(("hmm", "diagnosis")) else "sdd"
    return None if workload.startswith("closure") else [str(PEER_PYTHON), "-m", "problog", "-k", compiler]


def _aspmc_command(workload: str) -> list[str] | None:
    single_source = workload.startswith(("daggrid", "cycgrid", "crosslinks", "smokers"))
    return [str(PEER_PYTHON.with_name("aspmc")), "-m", "problog", "-c"] if single_source else None


def _for_aspmc(text: str) -> str:
    """It has no demand, so the source goes into the rules; and it reads evidence as constraints."""
    if query := re.search(r"query\((path|globalimply)\((\w+),", text):
        variable = "X" if query[1] == "path" else "A"
        text = re.sub(rf"\b{variable}\b", query[2], text)
    text += "0.5::unrelated.\nquery(unrelated).\n"
    text = re.sub(r"evidence\((.*),true\)\.", r":- \\+\1.", text)
    text = re.sub(r"evidence\((.*),false\)\.", r":- \1.", text)
    return re.sub(r"query\((.*)_(\)\))\.", r"query(\1Any\2.", text)


def _aspmc_answers(output: str) -> dict[str, float]:
    """It prints each answer jointly with the evidence, whose probability the extra query reveals."""
    joint = _pairs(r"aspmc: (\S+):\s+([-+.e\d]+)\s*$")(output)
    evidence = 2 * joint.pop("unrelated", 0)
    return {atom: chance / evidence for atom, chance in joint.items()}


OURS = Engine("pdatalog", True, _our_command, _our_answers)
PEERS = [
    Engine("ProbLog", has_peer("problog"), _problog_command, _pairs(r"^\s*(\S+):\s+(\S+)\s*$")),
    Engine("aspmc", has_peer("aspmc"), _aspmc_command, _aspmc_answers, _for_aspmc),
    Engine(
        "DuckDB",
        has_peer("duckdb"),
        lambda workload: [str(PEER_PYTHON), "-c", _DUCKDB] if workload.startswith("closure") else None,
        _pairs(r"(rows) (\d+)"),
    ),
]
