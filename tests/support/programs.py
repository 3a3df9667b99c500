"""The programs in tests/cases, by name."""

import re

from places import ROOT

CASES = {
    f"{path.stem}: {name}": text
    for path in sorted((ROOT / "tests" / "cases").glob("*.pdl"))
    for name, text in re.findall(r"^%%% (.*)\n((?:(?!%%%).*\n)*)", path.read_text(encoding="utf-8"), re.M)
}
