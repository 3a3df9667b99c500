"""Times diagnoses that observations make exact, whole process, and says by which method each was answered."""

import argparse
import csv
import sys
from pathlib import Path

from observed import generate
from run import timed

ALIKE_FAULTS = """
0.001::fault(I) :- between(1, 30, I).
0.5::alarm(J) :- fault(_), between(1, 30, J).
quiet :- between(1, 30, J), not alarm(J).
?- fault(1) | not quiet.
"""
# A package fails if it is broken, or if all the alternatives of a dependency fail.
PACKAGES = """
@input package(package) weight risk.
@input depends(package, group).
@input alternative(group, package).
broken(P) :- package(P).
fails(P) :- broken(P).
place(G, Q, count<R>) :- alternative(G, Q) & alternative(G, R) & R @=< Q.
down(G, 1) :- place(G, Q, 1) & fails(Q).
down(G, N) :- down(G, M) & N = M + 1 & place(G, Q, N) & fails(Q).
size(G, count<Q>) :- alternative(G, Q).
fails(P) :- depends(P, G) & size(G, N) & down(G, N).
"""
SYMPTOMS = [
    "fails(htop), fails('mtr-tiny'), fails(ncdu), not fails(libreoffice)",
    "fails(libreoffice)",
    "fails(gimp), fails(inkscape), not fails(vim)",
    "fails('firefox-esr'), fails(vlc), fails(emacs), not fails(git), not fails(curl)",
    "fails('kde-standard'), not fails(gnome), not fails(texlive)",
]


def row(name: str, program: str, *options: str) -> str:
    command = [sys.executable, "-m", "pdatalog", "run", "program.pl", "--format", "tsv", *options]
    seconds, megabytes, output = timed(command, program=program)
    if output is None:
        return f"| {name} | refused | | |"
    methods = {answer["method"] for answer in csv.DictReader(output.splitlines(), delimiter="\t")}
    return f"| {name} | {', '.join(sorted(methods))} | {seconds:.1f} | {megabytes:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, help="more programs, such as Bayesian networks")
    parser.add_argument("--debian", type=Path, metavar="FOLDER", help="the tables package, depends and alternative")
    options = parser.parse_args()
    print("| program | method | s | MB |\n|---|---|---|---|")
    print(row("30 faults that are alike", ALIKE_FAULTS), row("pedigree_6_30", generate("pedigree_6_30")), sep="\n")
    for path in options.programs:
        print(row(path.stem, path.read_text()), flush=True)
    for symptoms in SYMPTOMS if options.debian else []:
        program = f"{PACKAGES}?- broken(P) | {symptoms}.\n"
        print(row(f"Debian, `{symptoms}`", program, "--facts", str(options.debian.resolve())), flush=True)


if __name__ == "__main__":
    main()
