"""The core cases of the `datalog-conformance` package. docs/problog.md explains the differences."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import pdatalog
from pdatalog.common.values import spell

SUITE = Path(find_spec("datalog_conformance").origin).with_name("_tests")
FILES = [path for kind in ("basic", "negation", "recursion", "errors") for path in sorted((SUITE / kind).iterdir())]
# What our message must say for each of the suite's errors.
MESSAGES = {
    "arity_mismatch": "did you mean `'Fib'/3`",
    "cyclic_negation": "cycle through negation",
    "unbound_variable": "nothing binds",
    "safety_violations": "nothing binds",
    "SafetyViolationError": "nothing binds",
}
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<name>[A-Za-z_]\w*)(?P<call>\s*\()?')


def translated(rule):
    """In the suite, as in Soufflé, every bare name is a variable and a predicate may be upper-case."""

    def token(match):
        name = match["name"]
        if name is None or name in ("not", "_"):
            return match[0]
        return f"'{name}'(" if match["call"] else f"V_{name}"

    return TOKEN.sub(token, rule.strip().removesuffix(".")) + "."


def program_text(program, excuse_singletons):
    rules = [translated(rule) for rule in program["rules"]]
    if excuse_singletons:
        # The suite reads a variable that stands only under `not` as `_` in one case, and rejects it in another.
        rules = [
            re.sub(r"V_\w+", lambda v, r=rule: v[0] if len(re.findall(rf"{v[0]}\b", r)) > 1 else "_", rule)
            for rule in rules
        ]
    facts = [f"{spell(name)}({','.join(map(spell, row))})." for name, rows in program["facts"].items() for row in rows]
    return "\n".join([":- unknown(fail).", *facts, *rules])


def relations(program, text, name):
    """All rows of the predicates of that name, whatever their arity."""
    heads = re.findall(rf"^'?{name}'?\((.*?)\)(?: *:-|\.$)", text, re.M)
    arities = {TOKEN.sub("x", re.sub("'.*?'", "x", head)).count(",") + bool(head) for head in heads[:1] + heads[-1:]}
    answers = [answer for arity in arities for answer in program.query(f"{spell(name)}({','.join('_' * arity)})")]
    return {tuple(answer.bindings.values()) for answer in answers if answer.probability == 1}


def objections(text, names):
    try:
        program = pdatalog.Program(text)
        for name in names:
            relations(program, text, name)
    except pdatalog.ProgramError as error:
        return str(error)
    return "".join(map(str, program.warnings))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_core_case(path):
    suite = yaml.load(path.read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    written = None
    for case in suite.get("tests", [suite]):
        if error := case.get("expect_error"):
            names = [re.match(r"\w+", rule)[0] for rule in case["program"]["rules"]]
            assert MESSAGES[error] in objections(program_text(case["program"], False), names)
            continue
        if case["program"] != written:
            written, text = case["program"], program_text(case["program"], True)
            program = pdatalog.Program(text)
        for name, rows in case["expect"].items():
            assert relations(program, text, name) == set(map(tuple, rows)), f"{case['name']}: {name}"
