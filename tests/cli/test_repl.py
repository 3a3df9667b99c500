"""The shell, through a pipe and through a pseudo-terminal, and the notebook's magic."""

import io
import os
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Name, String

import pdatalog
from programs import CASES

RULES = """0.5 edge(alpha, beta). 0.4 edge(beta, 'Gamma ray').
path(X,Y) :- edge(X,Y).
path(X,Y) :- path(X,Z) & edge(Z,Y).
"""


@pytest.fixture
def piped(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli(*arguments)

    return run


def test_statements_span_lines_and_queries_need_no_full_stop(piped):
    text = "0.5 a. /* not. \n yet */ b :- % dot.\n  a.\n?- b\n?- a &\n b. \n?- b % why\n"
    assert piped(text) == (0, "b  0.5\na & b  0.5\nb  0.5\n", "")


def test_a_failed_statement_changes_nothing(piped):
    status, out, err = piped("0.5 a.\na. 1.5 b.\na. ?- c.\n.nope\n.timer maybe\n.set top -1\n?- a\n")
    assert (status, out, err.count("error:")) == (1, "a  0.5\n", 5)


POWER = "0.9 line(a). 0.72 line(b).\npowered(south) :- line(_).\n"


@pytest.mark.parametrize("goal", ["powered(south)", "powered(X)", "powered(south)?", "powered(south) % is it?"])
def test_a_bare_goal_is_asked(piped, goal):
    assert piped(f"{POWER}{goal}\n\n{goal}\n.quit\n") == (0, "powered(south)  0.972\n" * 2, "")


def test_a_head_on_its_own_line_is_not_asked(piped):
    assert piped("0.5 a.\nb\n  % because\n  :- a.\nc\n.\n?- b & c\n") == (0, "b & c  0.5\n", "")


def test_a_goal_with_a_full_stop_gets_the_hint(piped):
    _, out, err = piped(POWER + "powered(south).\n?- powered(south)\n.undo\n?- powered(south)\nline(a) & line(b).\n")
    assert out.splitlines() == ["powered(south)  1", "took back powered(south).", "powered(south)  0.972"]
    assert "`.undo` and write `?- powered(south)`" in err and "`?- line(a) & line(b)`" in err


@pytest.mark.parametrize("word", ["exit", "quit", "exit()", "QUIT", ".exit"])
def test_plain_words(piped, word):
    status, out, _ = piped(f"help\nexit.\n?- exit\n{word}\n?- oops\n")
    assert status == 0 and ".undo" in out and out.endswith("exit  1\n")


def test_an_unfinished_statement_does_not_swallow_a_command(piped):
    status, out, _ = piped("0.5 a.\nb :- a &\n.rules\n/*\n.rules\n*/\n")
    assert (status, out) == (1, "0.5 a.\n")


def test_undo_takes_back_each_kind_of_change(piped, tmp_path):
    (tmp_path / "more.pdl").write_text("0.5 a(3).")
    changes = ["0.5 a(2).", ".load more.pdl", ".set p 0.9", ".retract a(2)", ".set top 1", ".mode csv", ".reload"]
    idle = "?- a(X)\n1.5 b.\n.retract a(7)\n"
    text = "@param p = 0.1. p :: a(1).\n" + "".join(f"{idle}{change}\n" for change in changes)
    out = piped(text + f".undo\n{idle}" * len(changes) + ".reload\n.load more.pdl\n?- a(X)\n")[1]
    *states, last = [part.splitlines() for part in out.split("removed 0 statements\n")]
    assert [state[0] for state in states[len(changes) :]] == [f"took back {change}" for change in reversed(changes)]
    before = [[line for line in state if not line.startswith("removed")] for state in states[: len(changes)]]
    assert [state[1:] for state in states[len(changes) :]] == before[::-1]
    assert last == ["a(3)  0.5", "a(1)  0.1"]
    assert "nothing to undo" in piped("a.\n.undo\n.undo\n")[2]


@pytest.mark.parametrize("quoted", [r"'5%\x41\'", r'"5%\x41\"', r"'it''s 5%'", r"'\'/*'", r"'\\'"])
def test_quoted_text_ends_where_the_parser_says(piped, quoted):
    status, out, _ = piped(f"p({quoted}).\n.rules\np({quoted})\n")
    assert (status, out.splitlines()[0], out[-4:]) == (0, f"p({quoted}).", "  1\n")
    assert (String, quoted) in get_lexer_for_filename("a.pdl").get_tokens(f"p({quoted}). q('a').")


def test_retract(piped):
    text = RULES + ".retract edge(beta, _)\n?- path(alpha,X)\n.retract path(X, Y) :- edge(X, Y).\n.rules\n"
    assert piped(text + ".retract path/2\n.retract other/1\n")[1].splitlines() == [
        *("removed 1 statement", "path(alpha,beta)  0.5", "removed 1 statement"),
        *(
            "0.5 edge(alpha, beta).",
            "path(X,Y) :- path(X,Z) & edge(Z,Y).",
            "removed 1 statement",
            "removed 0 statements",
        ),
    ]


def test_a_saved_program_gives_the_same_answers(piped, cli, tmp_path):
    (tmp_path / "my w.csv").write_text("c,p\na,0.5\n")
    text = "@param k = 1 / 2.\n@exclusive w(C).\n@input w(c: text) from 'my w.csv' weight p.\n:- unknown(fail).\n"
    text += "k::p(X) :- w(X), not z.\nevidence(w(a)).\n.set k = 0.25\n?- p(X)\n.save 'all of it.pdl'\n"
    assert piped(text)[:2] == cli("run", "all of it.pdl", "-q", "p(X)")[:2] == (0, "p(a)  0.25\n")


def test_saving_loses_no_comments(piped, tmp_path):
    text = "% Survey.\n@param p = 0.5.  % a guess\n/* two\nlines */\nz.\np::a('5%') :- % why\n  q.\nq.\n% End.\n"
    (path := tmp_path / "a.pdl").write_text(text)
    assert piped(".load a.pdl\nb.\n.retract z\n.set p 0.25\n.save a.pdl\n.save a.pdl\n")[0] == 0
    assert path.read_text() == (saved := text.replace("0.5", "0.25").replace("z.\n", "") + "b.\n")
    status, _, err = piped("c.\n.save a.pdl\n")
    assert (status, "would lose its comment `% Survey.`" in err, path.read_text()) == (1, True, saved)


def test_commands_that_look_inside(piped):
    commands = ".help\n.tables\n.why path(alpha, X)\n.formula path(alpha, beta)\n.plan path(X, Y)\n.set top 1\n.set\n"
    status, out, err = piped(RULES + commands + ".mode jsonl\n.timer on\n?- path(X,Y)\n.quit\n?- oops\n")
    for part in (".retract WHAT", "uncertain", "Proof 1", "1/2", "direct", "top = 1", '"answer": "path(alpha,beta)"'):
        assert part in out
    assert (status, out.count('answer":'), " ms" in err) == (0, 1, True)


@pytest.fixture
def terminal(tmp_path):
    pexpect = pytest.importorskip("pexpect")
    children = []

    def start(*arguments):
        settings = {"PDATALOG_HISTORY": str(tmp_path / "history"), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        options = {"env": os.environ | settings, "cwd": tmp_path, "encoding": "utf-8", "timeout": 60}
        children.append(child := pexpect.spawn(sys.executable, ["-m", "pdatalog", *arguments], **options))
        child.expect_exact("pdl>")
        return child

    yield start
    for child in children:
        child.close()


def enter(child, keys, expected):
    child.send(keys)
    child.expect_exact(expected)
    child.expect_exact("pdl>")


def test_a_conversation_on_a_terminal(terminal, tmp_path):
    (tmp_path / "paths.pdl").write_text(RULES)
    child = terminal("repl", "paths.pdl")
    enter(child, "half a thought\x03far(X) :-\rpath(alpha, X).\r?- far(X)\r", "0.2")
    for keys, completed in [("?- pat\t", "("), ("alp\t", "ha"), (", Gam\t", "ray")]:
        child.send(keys)
        child.expect_exact(completed)
    enter(child, ")\r", "0.2")
    (tmp_path / "paths.pdl").write_text(RULES.replace("0.4", "0.7"))
    enter(child, ".reload\r?- far(X)\r", "0.35")
    child.sendeof()
    assert "Traceback" not in child.read()
    child = terminal()
    enter(child, ".load paths.pdl\rfar(1).\r.tables\r", "uncertain")
    assert "?- far(X)" in (tmp_path / "history").read_text()
    enter(child, "\x1b[A\r", "uncertain")


def test_a_newcomer_on_a_terminal(terminal):
    child = terminal()
    enter(child, POWER.replace("\n", "\r"), "added powered")
    enter(child, "powered(south)\r", "0.972")
    enter(child, "powered(south).\r", "to ask instead")
    enter(child, ".undo\rpowered(south)\r", "0.972")
    enter(child, "help.\r", "take back")
    child.send("exit\r")
    assert "Traceback" not in child.read()


def test_ctrl_c_returns_to_the_prompt(terminal):
    child = terminal()
    rules = "0.5 e(X,Y) :- between(1,50,X), between(1,50,Y). r(1). r(Y) :- r(X), e(X,Y)."
    child.send(f"{rules}\r.set method sample\r.set tolerance 0.00001\r.set budget 1000000\r?- r(2)\r")
    child.expect_exact("sampling: ")
    enter(child, "\x03", "interrupted")
    enter(child, ".set method default\r?- e(1,2) & e(2,1)\r", "0.25")


def test_the_cell_magic(capsys):
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "pdatalog")
    for _ in range(2):
        shell.run_cell_magic("pdatalog", "paths", RULES + "?- path(alpha, beta).")
    assert capsys.readouterr().out.count("0.5         path(alpha,beta)") == 2
    assert "<td>Gamma ray</td><td>0.2</td>" in shell.user_ns["paths"].query("path(alpha, X)")._repr_html_()
    shell.run_cell_magic("pdatalog", "", "?- missing.")
    assert "is not defined" in capsys.readouterr().err
    shell.run_cell_magic("pdatalog", "", POWER + "?- powered(X)\npowered(south)")
    assert capsys.readouterr().out.count("0.972") == 2
    shell.run_cell_magic("pdatalog", "", POWER + "powered(south).")
    assert "`?- " in capsys.readouterr().err


def test_the_lexer():
    lexer = get_lexer_for_filename("rules.pdl")
    tokens = list(lexer.get_tokens("".join(CASES.values()) + pdatalog.shipped_programs()["implication"].read_text()))
    assert Error not in dict(tokens)
    assert {(Name.Variable, "Parent"), (Name.Function, "globalimply")} <= set(tokens)
