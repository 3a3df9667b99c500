"""Times the workloads beside the installed peers, whole process, and checks that the answers agree. Needs Unix."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from peers import OURS, PEERS, Engine
from workloads import generate

# For each family, a size that a peer still finishes, and then ours.
WORKLOADS = """
    tree_100 tree_2806  crosslinks_60_6 crosslinks_300_30 crosslinks_500_50  cycgrid_4 cycgrid_7 cycgrid_8 cycgrid_9
    smokers_8 smokers_16 smokers_40 smokers_50 smokers_60  daggrid_6 daggrid_10 daggrid_16 daggrid_18  hmm_50 hmm_10000
    nonlinear_8 nonlinear_80  retrieval_10000 retrieval_1000000  closure_3000  ugrid_4 ugrid_9  network_20 network_60
    clique_7 clique_10  densesmokers_6 densesmokers_12  unsafejoin_10 unsafejoin_20  safejoin_1000 safejoin_100000
    digits_2 digits_3  dice_4 dice_100  bloodtype_8 bloodtype_500  diagnosis_20_4 diagnosis_200_15
    fanin_10000_1 fanin_1000000_30  threehop_100_5 threehop_300_6  anytwo_10 anytwo_60  ancestry_30 ancestry_300
""".split()  # noqa: SIM905
# ProbLog prints eight digits.
AGREEMENT = 1e-7
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss, file=open("usage", "w"))
sys.exit(status != 0)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    answers: dict[str, float] | None


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    # None if the command failed or took too long.
    output: str | None


def timed(command: list[str], limit: float = 120, program: str = "", with_errors: bool = False) -> Timed:
    """Runs it in an empty folder that has `program.pl`."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        Path(folder, "program.pl").write_text(program)
        streams = {"stdout": output, "stderr": output if with_errors else subprocess.DEVNULL}
        launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
        with subprocess.Popen(launch, cwd=folder, start_new_session=True, **streams) as process:
            try:
                process.wait(limit)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            return Timed(limit, 0, None)
        seconds, peak = map(float, Path(folder, "usage").read_text().split())
        output.seek(0)
        return Timed(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), output.read())


def measure(engine: Engine, command: list[str], text: str, limit: float) -> Run:
    seconds, megabytes, output = timed([*command, "program.pl"], limit, engine.translate(text), engine is not OURS)
    return Run(seconds, megabytes, None if output is None else engine.answers(output) or None)


def compare(workload: str, limit: float, beaten: set[tuple[str, str]]) -> dict[str, Run | None]:
    """A peer that failed on a family is not tried on its larger sizes."""
    text, family = generate(workload), workload.split("_")[0]
    # The first run may fill the cache of compiled kernels.
    ours = min((measure(OURS, OURS.command(workload), text, 120) for _ in range(2)), key=lambda run: run.seconds)
    if ours.answers is None:
        sys.exit(f"pdatalog failed on {workload}")
    runs = {OURS.name: ours._replace(answers={})}
    for peer in PEERS:
        if peer.available and (command := peer.command(workload)):
            run = None if (peer.name, family) in beaten else measure(peer, command, text, limit)
            if run is None or run.answers is None:
                beaten.add((peer.name, family))
                runs[peer.name] = None
                continue
            for atom in run.answers.keys() | ours.answers.keys():
                if abs(run.answers.get(atom, 0) - ours.answers.get(atom, 0)) > AGREEMENT:
                    sys.exit(f"{peer.name} and pdatalog disagree on {atom} in {workload}")
            runs[peer.name] = run._replace(answers={})
    return runs


def cell(runs: dict[str, Run | None], engine: str) -> str:
    if (run := runs.get(engine)) is None:
        return "fails" if engine in runs else ""
    ratio = "" if engine == OURS.name else f", **{run.seconds / runs[OURS.name].seconds:.1f}x**"
    return f"{run.seconds:.2f} s, {run.megabytes:.0f} MB{ratio}"


def plot(results: dict[str, dict[str, Run | None]], limit: float, path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 0.2 * len(results) + 1.4), layout="constrained")
    for engine, marker in zip([OURS, *PEERS], "osD^"):
        rows = [(row, runs[engine.name]) for row, runs in enumerate(results.values()) if engine.name in runs]
        if rows:
            seconds = [run.seconds if run else 1.3 * limit for _, run in rows]
            axes.plot(seconds, [row for row, _ in rows], marker, label=engine.name, alpha=0.8, markersize=5)
    axes.axvline(limit, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel=f"seconds, whole process; right of the line: no answer in {limit:g} s")
    axes.set_yticks(range(len(results)), results, fontsize=8)
    axes.set_ylim(len(results), -1)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help="names such as smokers_40")
    parser.add_argument("--limit", type=float, default=20, help="seconds that a peer may take")
    parser.add_argument("--plot", metavar="FILE", help="also draw the times")
    options = parser.parse_args()
    engines = [engine.name for engine in (OURS, *PEERS) if engine.available]
    print("| workload |", " | ".join(engines), "|\n|" + "---|" * (len(engines) + 1), flush=True)
    results, beaten = {}, set()
    for workload in options.workloads:
        results[workload] = runs = compare(workload, options.limit, beaten)
        print(f"| `{workload}` |", " | ".join(cell(runs, engine) for engine in engines), "|", flush=True)
    if options.plot:
        plot(results, options.limit, options.plot)


if __name__ == "__main__":
    main()
