"""Times `--top` on wide programs, and shows how near to its deadline a short budget ends. Whole process, warm."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import generate

WIDE = """
    packages_1000 cycgrid_40 daggrid_60 ugrid_20 smokers_200 densesmokers_40 crosslinks_500_200 network_500 clique_40
    unsafejoin_200
""".split()  # noqa: SIM905


def report(name, path, *options):
    command = [sys.executable, "-m", "pdatalog", "run", path, "--format", "csv", *options]
    for _ in range(2):  # the first run may compile kernels
        started = time.perf_counter()
        run = subprocess.run(command, capture_output=True, text=True)
    rows = run.stdout.splitlines()[1:]
    estimates = sum(row.endswith(("sample", "anneal", "bounds")) for row in rows)
    outcome = "refused" if run.returncode else f"{len(rows):,} answers, {estimates:,} estimated"
    print(f"| `{name}` | {time.perf_counter() - started:.1f} s | {outcome} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--debian", nargs=2, metavar=("PROGRAM", "FACTS"), help="a program that defines `fails(P)`")
    debian = parser.parse_args().debian
    print("| Work | Time | Outcome |\n|---|---|---|")
    if debian:
        report("debian --top 10", debian[0], "--facts", debian[1], "-q", "fails(P)", "--top", "10")
    runs = ["packages_1000 --top 10", "packages_1000 --top 1 --budget 1", *(f"{name} --budget 1" for name in WIDE)]
    with tempfile.TemporaryDirectory() as folder:
        for run in runs:
            name, *options = run.split()
            (path := Path(folder, f"{name}.pl")).write_text(generate(name))
            report(run, path, *options)
