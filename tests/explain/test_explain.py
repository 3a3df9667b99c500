"""The ranking of proofs, against all proofs in all worlds and on large programs; and what an explanation prints."""

import itertools
import math
import random
import shutil
import subprocess

import pytest
from hypothesis import given, settings, strategies as st

import pdatalog


def random_program(rng):
    """Choices among events, rules as (head, goals, negated goals), and evidence. Only earlier atoms are negated."""
    weights = rng.choice([[0.5], [0.5, 0.25], [0.1, 0.2, 0.3, 0.6, 0.9]])
    choices = [{f"e{i}": rng.choice(weights)} for i in range(rng.randint(3, 6))]
    choices += [{"x": 0.25, "y": 0.5}] * rng.randint(0, 1)
    atoms, rules, negation = [event for choice in choices for event in choice], [], rng.choice([0, 0.3])
    for layer in (["a", "b", "c"], ["f", "g", "h", "goal"]):
        for head in layer:
            for _ in range(rng.randint(1, 3)):
                goals = rng.sample(atoms + layer * 2, rng.randint(1, 3))
                rules.append((head, set(goals), {rng.choice(atoms)} if rng.random() < negation else set()))
        atoms = atoms + layer
    evidence = {atom: rng.random() < 0.5 for atom in rng.sample(atoms, rng.choice([0, 0, 1, 2]))}
    return choices, rules, evidence


def text_of(choices, rules, evidence):
    lines = ["; ".join(f"{weight}::{event}" for event, weight in choice.items()) for choice in choices]
    lines += [f"{head} :- {', '.join([*sorted(goals), *(f'not {a}' for a in nots)])}" for head, goals, nots in rules]
    return ".\n".join(lines + [f"evidence({atom}, {str(truth).lower()})" for atom, truth in evidence.items()]) + "."


def worlds(choices, rules, evidence):
    for outcome in itertools.product(*([*choice.items(), (None, 1 - sum(choice.values()))] for choice in choices)):
        true = {event for event, _ in outcome}
        for layer in ("abc", "fghgoal"):
            own = [rule for rule in rules if (rule[0] in "abc") == (layer == "abc")]
            while new := {head for head, goals, nots in own if goals <= true and not nots & true} - true:
                true |= new
        if all((atom in true) == truth for atom, truth in evidence.items()):
            yield true, math.prod(weight for _, weight in outcome)


def all_proofs(rules, pending, chosen):
    """Each way to give the atoms one rule apiece, without a circle."""
    if not pending:
        yield chosen
        return
    (atom, above), *rest = pending
    own = [rule for rule in rules if rule[0] == atom]
    if atom in above:
        return
    if atom in chosen or not own:
        yield from all_proofs(rules, rest, {atom: None} | chosen)
        return
    for rule in own:
        yield from all_proofs(rules, [(goal, above | {atom}) for goal in rule[1]] + rest, chosen | {atom: rule})


@settings(max_examples=max(100, settings().max_examples))
@given(st.integers(0, 2**32))
def test_the_ranking_agrees_with_all_proofs_in_all_worlds(seed):
    rng = random.Random(seed)
    possible = []
    while not any("goal" in true for true, _ in possible):
        possible = list(worlds(*(case := random_program(rng))))
    derivable = {atom for true, _ in possible for atom in true}

    def rank(events, nots, lines):
        chance = sum(weight for true, weight in possible if events <= true and not nots & true)
        return -round(chance / sum(weight for _, weight in possible), 11), lines

    candidates = []
    for proof in all_proofs(case[1], [("goal", frozenset())], {}):
        used = [rule for rule in proof.values() if rule]
        events, nots = {atom for atom in proof if not proof[atom]}, {atom for rule in used for atom in rule[2]}
        candidates.append((rank(events, nots, 1 + sum(len(rule[1]) + len(rule[2]) for rule in used)), events, nots))
    explanation = pdatalog.Program(text_of(*case)).explain("goal", proofs=4)
    assert explanation.ranked is None
    for proof in explanation.proofs:
        events = {step.text for step in proof.steps if step.weight}
        nots = {step.text[4:] for step in proof.steps if step.text.startswith("not ")}
        assert proof.probability == pytest.approx(-rank(events, nots, 0)[0]), text_of(*case)
        assert rank(events, nots, len(proof.steps)) <= min(each[0] for each in candidates), text_of(*case)
        candidates = [each for each in candidates if not (events <= each[1] and nots & derivable <= each[2])]
    assert len(explanation.proofs) == 4 or not any(each[0][0] for each in candidates), text_of(*case)


def chances(text, goal, **options):
    explanation = pdatalog.Program(text).explain(goal, **options)
    assert explanation.ranked is None
    return [proof.probability for proof in explanation.proofs]


@pytest.mark.parametrize("parts", [40, 300])
def test_a_shared_event_beats_many_pairs(parts):
    text = f"""0.001 lib. 0.002 left(I) :- between(1, {parts}, I).  0.002 right(I) :- between(1, {parts}, I).
    a :- lib ; left(_).  b :- lib ; right(_).  down :- a & b."""
    assert chances(text, "down") == pytest.approx([0.001, 4e-6, 4e-6])


def test_an_unlikely_negation_does_not_hide_a_better_proof():
    text = "0.9 a(I) :- between(1, 200, I). 0.999 b(I) :- a(I). 0.1 c. p :- a(I), not b(I). p :- c."
    assert chances(text, "p", proofs=2) == pytest.approx([0.1, 0.0009])


def test_evidence_lifts_a_rare_proof():
    text = "0.5 a(I) :- between(1, 200, I). 0.001 c. 0.001 d. seen :- c, d. p :- a(_). p :- c, d."
    assert chances(text, "p", evidence="seen", proofs=2) == pytest.approx([1, 0.5])


def test_the_shortest_proof_comes_first_among_equals():
    program = pdatalog.Program("0.2 a. 0.3 b. 0.06 c. 0.06 d. e :- d. f :- e. p :- f. p :- a, b. p :- c.")
    assert [len(proof.steps) for proof in program.explain("p").proofs] == [2, 3, 4]
    program = pdatalog.Program("0.5 a. 0.5 b. n(1). z :- z. p :- a, not z, 1 < 2. p :- b, n(1).")
    assert [len(proof.steps) for proof in program.explain("p").proofs] == [3, 4]


def test_a_rule_that_reads_the_goal_is_in_no_proof():
    text = "0.5 e. 0.5 d. f :- e. f :- goal. h :- d. h :- f. goal :- e, f, h."
    assert chances(text, "goal") == pytest.approx([0.5])


@pytest.mark.parametrize("seed", range(8))
def test_the_likeliest_paths_along_undirected_edges(seed):
    rng = random.Random(seed)
    weights = {pair: rng.choice([0.3, 0.5, 0.9]) for pair in rng.sample(list(itertools.combinations(range(6), 2)), 11)}
    rules = rng.choice(["p(X,Z), c(Z,Y)", "c(X,Z), p(Z,Y)", "p(X,Z), p(Z,Y)"])
    text = "".join(f"{weight} e({a},{b}). " for (a, b), weight in weights.items())
    text += f"c(X,Y) :- e(X,Y) ; e(Y,X). p(X,Y) :- c(X,Y). p(X,Y) :- {rules}."
    paths = [(0, *middle, 5) for length in range(5) for middle in itertools.permutations(range(1, 5), length)]
    every = [math.prod(weights.get(tuple(sorted(edge)), 0) for edge in itertools.pairwise(path)) for path in paths]
    assert chances(text, "p(0,5)", budget=1) == pytest.approx(sorted(filter(None, every), reverse=True)[:3])


def grid(size, rules):
    cells = [(row * size + column, row, column) for row in range(size) for column in range(size)]
    edges = [(at, at + 1) for at, _, column in cells if column + 1 < size]
    edges += [(at, at + size) for at, row, _ in cells if row + 1 < size]
    return "".join(f"0.9 e({a},{b}). " for a, b in edges) + rules


@pytest.mark.parametrize(
    "rules",
    [
        "r(0). r(Y) :- r(X), e(X,Y).",
        "c(X,Y) :- e(X,Y) ; e(Y,X). r(0). r(Y) :- r(X), c(X,Y).",
        "p(X,Y) :- e(X,Y). p(X,Y) :- e(X,Z), p(Z,Y). r(Y) :- p(0,Y).",
    ],
)
def test_a_grid_with_very_many_equal_proofs(rules):
    assert chances(grid(15, rules), "r(224)", method="bounds", budget=1) == pytest.approx([0.9**28] * 3)


def test_a_search_that_stops_early_says_so():
    program = pdatalog.Program(grid(7, "r(0). r(Y) :- r(X), e(X,Y). both :- r(47), r(41)."))
    explanation = program.explain("both", budget=0.1)
    assert (explanation.ranked, len(explanation.proofs)) == (0, 3)
    for text in (str(explanation), explanation.to_dot(), explanation._repr_html_()):
        assert "Likelier proofs may exist" in text


def test_many_trees_over_the_same_events_are_one_proof():
    text = "0.5 e(A,B) :- between(1,14,B), A = B - 1. p(X,Y) :- e(X,Y). p(X,Y) :- p(X,Z), p(Z,Y)."
    assert chances(text, "p(0,14)", budget=1) == pytest.approx([0.5**14])


def test_a_rare_answer_has_its_sensitivities():
    explanation = pdatalog.Program("1e-7 a. 1e-8 b. 1e-9 c. p :- a, b, c.").explain("p")
    assert [each.event.text for each in explanation.sensitivities] == ["c", "b", "a"]
    assert "+1e-15" in str(explanation)


def test_sensitivities_within_proofs_heed_negation_choices_and_evidence():
    program = pdatalog.Program("0.2 x; 0.5 y. 0.8 b. 0.5 c. 0.5 d. seen :- c ; d. p :- y, not b, c.")
    exact, partial = (program.explain("p", evidence="seen", method=method) for method in ("exact", "sample"))
    assert (exact.sensitivities_are_exact, partial.sensitivities_are_exact) == (True, False)
    assert dict(partial.sensitivities) == pytest.approx(dict(exact.sensitivities))


@pytest.mark.parametrize("text", ["x" * 20_000, '\\\\"&é' * 9000, "語" * 300_000], ids=["plain", "escaped", "huge"])
def test_graphviz_draws_long_texts(text):
    dot = pdatalog.Program(f"0.5 t('{text}'). p :- t(_).").explain("p").to_dot()
    assert max(len(string.encode()) for string in dot.split('" + "')) < 16_384
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    drawn = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, encoding="utf-8", check=True)
    assert "Proof 1" in drawn.stdout
