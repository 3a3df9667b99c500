"""Times programs with unlikely evidence or tiny answers, whole process, and compares them with references."""

import argparse
import csv
import sys
from pathlib import Path

from observed import generate
from run import timed

WORKLOADS = """
    outbreak_200 hardoutbreak_200 pedigree_6_30 blame_20 coupled_20_100 diagnosis_600_40 outbreak_2000 outage_20
    faint_20 needle_30 modes_80_1_1 hiddenneedle_30 hiddenmodes_80
""".split()  # noqa: SIM905
# The traps' answers follow from their construction, whatever their size.
TRAPS = {"needle": {"fault": 0.1}, "modes": {"left": 0.3}, "commoncause": {"cause": 0.3}}
# The error of a smaller answer is shown relative to it.
TINY = 1e-5


def references(name: str, folder: Path | None) -> dict[str, float]:
    if folder and (path := folder / f"{name}.expected").exists():
        return {atom: float(chance) for atom, chance in map(str.split, path.read_text().splitlines())}
    return TRAPS.get(name.split("_")[0].removeprefix("hidden"), {})


def row(name: str, folder: Path | None, options: list[str]) -> list[str]:
    command = [sys.executable, "-m", "pdatalog", "run", "program.pl", "--format", "tsv", *options]
    seconds, _, output = timed(command, program=generate(name))
    if output is None:
        return [name, "refused", "", "", "", ""]
    answers = {answer["answer"]: answer for answer in csv.DictReader(output.splitlines(), delimiter="\t")}
    numbers = {atom: [float(each[key]) for key in ("probability", "lower", "upper")] for atom, each in answers.items()}
    pairs = [(right, *numbers.get(atom, (0, 0, 0))) for atom, right in references(name, folder).items()]
    scale = pairs[0][0] if len(pairs) == 1 and pairs[0][0] < TINY else 1
    shown = "{:.4f}".format if scale == 1 else "{:.1%}".format
    return [
        name,
        ", ".join(sorted({answer["method"] for answer in answers.values()})),
        f"{len(answers):,}",
        f"{seconds:.1f}",
        shown(max(abs(found - right) for right, found, _, _ in pairs) / scale) if pairs else "",
        shown(max(upper - lower for _, lower, upper in numbers.values()) / 2 / scale),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --seed=1, go to pdatalog.")
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--references", type=Path, help="a folder of NAME.expected files: atom, tab, probability")
    arguments, options = parser.parse_known_args()
    # This fills the cache of compiled kernels.
    row("outbreak_200", None, ["--tolerance=0.1"])
    print("| Program | Method | Answers | Seconds | Largest error | Widest half-width |")
    print("|---|---|--:|--:|--:|--:|")
    for name in arguments.workloads:
        print("|", " | ".join(row(name, arguments.references, options)), "|", flush=True)


if __name__ == "__main__":
    main()
