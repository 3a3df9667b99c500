"""Time and memory of each main job at a size and at ten times its work, and one worker against two. Needs Unix."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from run import timed
from workloads import catalogue, generate

import pdatalog

COMMAND = [sys.executable, "-m", "pdatalog"]
WEAK = ["--set", "down=0.1", "--set", "up=0.2", "--min-probability", "0.01"]


def tree(folder: Path, size: int, crosslinks: int = 0) -> list[str]:
    """Without cross-links each category has 8 children, so that the likely pairs grow as the tree does."""
    edges = catalogue(size, crosslinks) if crosslinks else [((child - 1) // 8, child) for child in range(1, size)]
    rows = "".join(f"c{parent}\tc{child}\n" for parent, child in edges)
    (folder / "subcategory.tsv").write_text(f"parent\tchild\n{rows}")
    return ["run", "implication", "--facts", str(folder)]


def workload(folder: Path, name: str) -> list[str]:
    (folder / "program.pl").write_text(generate(name))
    return ["run", str(folder / "program.pl")]


def corpus(folder: Path, kind: str, size: int) -> list[str]:
    subprocess.run([sys.executable, Path(__file__).with_name("corpora.py"), kind, str(size), folder], check=True)
    return ["classify", str(folder), "--output", "classes.parquet"]


ALL_PAIRS = ["-q", "globalimply(A, B)", "--output"]
JOBS = {
    "All pairs of a tree, in parts": ((2806, 8874), lambda f, n: [*tree(f, n), *ALL_PAIRS, "parts/"]),
    "Its pairs from 0.01, to one file": (
        (100_000, 1_000_000),
        lambda f, n: [*tree(f, n), *WEAK, *ALL_PAIRS, "o.parquet"],
    ),
    "One source in a tree": ((100_000, 1_000_000), lambda f, n: [*tree(f, n), "-q", "globalimply(c1, B)"]),
    "One source with cross-links, sampled": (
        (2806, 28_060),
        lambda f, n: workload(f, f"crosslinks_{n}_{n * 893 // 2806}"),
    ),
    "Retrieval": ((100_000, 1_000_000), lambda f, n: workload(f, f"retrieval_{n}")),
    "A hidden Markov model": ((1000, 10_000), lambda f, n: workload(f, f"hmm_{n}")),
    "Classifying linked documents": ((100_000, 1_000_000), lambda f, n: corpus(f, "linked", n)),
    "Filing into a catalogue": ((20_000, 200_000), lambda f, n: corpus(f, "catalogue", n)),
}


def sizes(wanted: list[str]) -> None:
    print("| Job | Size | Cost | Size | Cost |\n|---|---|---|---|---|")
    for name, (both, prepare) in JOBS.items():
        if not wanted or any(word in name for word in wanted):
            cells = []
            for size in both:
                with tempfile.TemporaryDirectory() as folder:
                    run = timed([*COMMAND, *prepare(Path(folder), size)], limit=300)
                cells += [
                    f"{size:,}",
                    "fails" if run.output is None else f"{run.seconds:.1f} s, {run.megabytes:.0f} MB",
                ]
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


def workers() -> None:
    from distributed import LocalCluster

    times = []
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            tree(Path(folder), 2000, 600)
            options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
            with LocalCluster(n_workers=count, **options) as cluster, cluster.get_client() as client:
                started = time.perf_counter()
                answers = pdatalog.load("implication", facts=folder).query(
                    "globalimply(A, B)", client=client, tolerance=0.02
                )
                times.append(time.perf_counter() - started)
        print(
            f"{count} worker(s): {times[-1]:.1f} s for {len(answers):,} answers; {times[0] / times[-1]:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="words from the names of the jobs to run")
    parser.add_argument("--workers", action="store_true", help="compare one worker with two instead")
    options = parser.parse_args()
    workers() if options.workers else sizes(options.jobs)
