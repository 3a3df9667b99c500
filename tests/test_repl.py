"""The shell, through a pipe and through a pseudo-terminal, and the notebook's magic."""

import io
import os
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from pygments.lexers import get_lexer_for_filename
from pygments.token import Error, Name
from test_cases import CASES

import pdatalog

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


def test_the_lexer():
    lexer = get_lexer_for_filename("rules.pdl")
    tokens = list(lexer.get_tokens("".join(CASES.values()) + pdatalog.shipped_programs()["implication"].read_text()))
    assert Error not in dict(tokens)
    assert {(Name.Variable, "Parent"), (Name.Function, "globalimply")} <= set(tokens)
