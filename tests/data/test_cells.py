"""Cells are numbers where the program uses them so, ids keep their spelling, and no row is lost in silence."""

import itertools
import random

import pytest

import pdatalog

INPUTS = "@input t(k, v). @input u(k, v). "


@pytest.fixture
def over(tmp_path):
    """A program over tables whose keys are a, b, c and so on, and whose values are these cells."""

    def program(rules, t, u="", inputs=INPUTS):
        for name, cells in ("t", t), ("u", u):
            rows = [f"{key};{cell}\n" for key, cell in zip("abcdefgh", cells.split())]
            (tmp_path / f"{name}.csv").write_text("k;v\n" + "".join(rows), encoding="utf-8")
        return pdatalog.Program(inputs + rules, facts=tmp_path)

    return program


def values(program, goal, **options):
    return {answer.bindings["X"] for answer in program.query(goal, **options)}


@pytest.mark.parametrize("prices", ["2.50 9.90 10.00", "2,5 9,9 10", "+2.5 99e-1 1E1", "2,500 9,90 10,000"])
@pytest.mark.parametrize(
    ("rules", "goal", "expected"),
    [
        ("r(max<P>) :- t(_, P).", "r(X)", {10}),
        ("r(argmax<P, K>) :- t(K, P).", "r(X)", {"c"}),
        ("r(top<2, P, K>) :- t(K, P).", "r(X)", {"b", "c"}),
        ("r(sum<P>) :- t(_, P).", "r(X)", {22.4}),
        ("p(P) :- t(_, P). q(Q) :- p(P) & Q = P. r(min<Q>) :- q(Q).", "r(X)", {2.5}),
        ("less(A, B) :- A < B. r(K) :- t(K, P) & t(b, Q) & less(Q, P).", "r(X)", {"c"}),
        ("P / 10 :: r(K) :- t(K, P).", "r(X) & t(X, 10)", {"c"}),
        ("@param limit = 9.9. r(K) :- t(K, P) & P = limit.", "r(X)", {"b"}),
        ("wanted(2.5). wanted(10).", "t(X, P) & wanted(P)", {"a", "c"}),
        ("r(K) :- t(K, P) & not t(K, 2.5) & P != 10.", "r(X)", {"b"}),
        ("", "t(X, P) & P > 1 & P < 10", {"a", "b"}),
        ("evidence(t(a, 2.5)).", "t(a, X)", {2.5}),
        ("", "t(X, 2.5)", {"a"}),
        ("", "t(X, 5 * 2)", {"c"}),
        ("", "t(X, P) & between(3, 10, P)", {"c"}),
        ("", "t(b, P) & t(c, Q) & X = max(P, Q)", {10}),
    ],
)
def test_a_column_that_is_used_as_numbers_holds_numbers(over, prices, rules, goal, expected):
    assert values(over(rules, prices), goal) == expected


@pytest.mark.parametrize(
    ("t", "u", "goal", "expected"),
    [
        ("007 7 1501.00010 1501.0001", "", "t(_, X)", {"007", 7, "1501.00010", 1501.0001}),
        ("007 7 1501.00010 1501.0001", "007 1501.00010", "t(X, V) & u(_, V)", {"a", "c"}),
        ("007 7", "", "t(X, 7)", {"b"}),
        ("007 7", "", "t(X, '007')", {"a"}),
        ("007 7", "", "t(X, '7')", {"b"}),
        ("1501.00011 1501.00010", "", "t(_, 1501.00011) & t(b, X)", {"1501.00010"}),
        ("01234 90210 10001", "", "t(_, X) & t(c, V) & X < V", {"01234"}),
        ("pen ink cap", "", "t(X, V) & V < j", {"b", "c"}),
        ("2020-10-01 2020-09-30", "2020-10-01", "t(X, V) & u(_, W) & V < W", {"b"}),
        ("2.50 9.90", "2.50 9.90", "t(X, V) & V > 3 & u(X, V)", {"b"}),
        ("2.50 10.00", "2.5 9", "t(X, V) & u(X, W) & V <= W", {"a"}),
        ("2.50 n/a 10.00", "", "t(X, V) & V != 'n/a' & V > 3", {"c"}),
        ("3 3.0 4", "", "t(X, 3)", {"a", "b"}),
    ],
)
def test_ids_and_text_stay_and_no_join_is_lost(over, t, u, goal, expected):
    assert values(over("", t, u), goal) == expected


@pytest.mark.parametrize(
    ("cells", "goal", "message"),
    [
        ("2.50 n/a", "t(X, V) & V > 3", "`n/a` is not a number"),
        ("2.50 n/a", "t(X, V) & t(a, W) & V > W", "`n/a` is not a number"),
        ("2.50 n/a", "t(_, V) & X = V + 1", "`n/a` is not a number"),
        ("5 $10.00", "t(X, V) & t(_, W) & V > W", r"`\$10.00` is not a number"),
        ("5 1.234,50", "t(X, 1234.5)", "`1.234,50` is not a number"),
        ("5 10kg", "t(X, 10)", "`10kg` is not a number"),
        ("999 1,234", "t(X, V) & V > 3", "may be grouping"),
        ("1.234 2,5", "t(X, V) & V > 3", "decimal comma"),
        ("2020-10-01 5/1/2020", "t(X, V) & t(_, W) & V > W", "not by time"),
        ("10:00 9:30", "t(X, V) & V > '09:45'", "not by time"),
        ("7 007", "t(X, V) & V > 3", "`007` has leading zeros"),
        ("8 007", "t(X, 7)", "`007` has leading zeros"),
        ("3.1 3.10", "t(X, V) & t(_, W) & V > W", "may be two ids"),
        ("1501.0001 1501.00010", "t(X, 1501.00010)", "may be two ids"),
        ("1 2.50", "t(X, V) & V > 1 & t(X, V) & V != '2.50'", "also matched with the text"),
    ],
)
def test_the_cell_that_prevents_it_is_named(over, cells, goal, message):
    with pytest.raises(pdatalog.DataError, match=f"{message}.*\n.*t.csv, line 3, column `v`"):
        over("", cells).query(goal)


def test_a_declared_type_passes_to_the_columns_that_join_it(over):
    goal = "t(X, V) & u(_, V)"
    assert values(over("", "42 007", "42 007", "@input t(k, v: text). @input u(k, v)."), goal) == {"a", "b"}
    assert values(over("", "2.5 03", "2.50 3.0", "@input t(k, v: number). @input u(k, v)."), goal) == {"a", "b"}
    with pytest.raises(pdatalog.DataError, match="declared as text"):
        over("", "42", inputs="@input t(k, v: text).").query("t(X, 42)")


def test_an_answer_does_not_depend_on_earlier_queries(over):
    expected = {"t(a, X)": {"2.50"}, "t(a, X) & X > 1": {2.5}, "t(X, 10)": {"b"}, "t(X, '10.00')": {"b"}}
    for goals in itertools.permutations(expected):
        program = over("", "2.50 10.00")
        assert {goal: values(program, goal) for goal in goals} == expected


def test_evidence_the_shell_and_python_tables_read_cells_alike():
    program = pdatalog.Program()
    program.add_facts("t", [("a", "2.50", 0.5), ("b", "10.00", 0.5)], weight=2)
    assert program.probability("t(a, 2.5)", evidence="t(a, 2.5)") == 1
    assert program.explain("t(b, 10)").answer.probability == 0.5
    assert program.execute("dear(K) :- t(K, P) & P > 3. ?- dear(X).")[0].column("X").tolist() == ["b"]


def test_random_spellings_give_the_answers_of_their_numbers():
    rules = "r(K, sum<V>) :- t(K, V) & u(_, V). r(K, V) :- u(K, V) & not t(_, V)."
    for seed in range(20):
        chance = random.Random(seed)
        spelled, exact = pdatalog.Program(rules), pdatalog.Program(rules)
        for name in "tu":
            rows = [(key, chance.randrange(-8, 8) / 4) for key in "abcdef"]
            exact.add_facts(name, rows)
            spelled.add_facts(name, [(key, format(n, chance.choice([".2f", ".3e", "+g"]))) for key, n in rows])
        assert list(spelled.query("r(K, V)")) == list(exact.query("r(K, V)"))


@pytest.fixture
def sales(tmp_path):
    (tmp_path / "sale.csv").write_text("day,item,n\nmon,pen,2\ntue,pen,2\n")
    return lambda rules: pdatalog.Program("@input sale(item, n). " + rules, facts=tmp_path)


@pytest.mark.parametrize("aggregate", ["count<N>", "top<2, N, I>", "avg<N>"])
def test_repeated_rows_may_not_vanish_from_an_aggregate(sales, aggregate):
    with pytest.raises(pdatalog.DataError, match="key column"):
        sales(f"s(I, N) :- sale(I, N). r({aggregate}) :- s(I, N).").query("r(X)")


def test_a_rule_that_leaves_a_column_out_counts_distinct_values(sales):
    assert values(sales("item(I) :- sale(I, _). r(count<I>) :- item(I)."), "r(X)") == {1}


def test_a_weighted_rule_over_repeated_rows_is_pointed_out(sales):
    program = sales("0.5 r(I) :- sale(I, _).")
    assert program.probability("r(pen)") == 0.5
    assert "one event" in program.warnings[0].message


def test_an_optional_input_needs_a_place_to_be_absent_from(tmp_path):
    text = "@input link(a, b) optional."
    with pytest.raises(pdatalog.DataError, match="--facts"):
        pdatalog.Program(text).query("link(X, _)")
    assert values(pdatalog.Program(text, facts=tmp_path), "link(X, _)") == set()
    (tmp_path / "Links.csv").write_text("a,b\n1,2\n")
    with pytest.raises(pdatalog.DataError, match="is not read"):
        pdatalog.Program(text, facts=tmp_path).query("link(X, _)")


@pytest.mark.parametrize(
    ("content", "option", "is_refused"),
    [
        ("a,Probability\nx,0.5\n", "", True),
        ("a;p\nx;0,5\n", "", True),
        ("x,0.5\n", "headerless", True),
        ("a,probability\nx,1\n", "", False),
        ("a,weight\nx,70\n", "", False),
    ],
)
def test_probabilities_are_not_ignored_when_weight_is_forgotten(tmp_path, content, option, is_refused):
    (tmp_path / "t.csv").write_text(content)
    errors = [str(error) for error in pdatalog.check(_program(tmp_path, f"@input t(a) {option}."), facts=tmp_path)]
    assert ["add `weight" in error for error in errors] == [True] * is_refused


def _program(folder, text):
    (folder / "rules.pdl").write_text(text)
    return folder / "rules.pdl"
