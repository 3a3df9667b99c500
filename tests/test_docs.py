"""The examples in the README and in docs/."""

import doctest
import re
import shlex

import pytest
from places import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def found(pattern):
    matches = [(page, match) for page in PAGES for match in re.finditer(pattern, page.read_text("utf-8"), re.S | re.M)]
    return [pytest.param(*match.groups(), id=f"{page.stem}-{match.start()}") for page, match in matches]


@pytest.fixture(autouse=True)
def in_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize(("program", "output"), found(r"^```prolog\n([^`]*)```\n\n```text\n([^`]*)```"))
def test_programs(cli, tmp_path, program, output):
    (tmp_path / "example.pdl").write_text(program)
    assert cli("run", tmp_path / "example.pdl") == (0, output, "")


@pytest.mark.parametrize(("command", "output"), found(r"^\$ pdatalog ([^\n]*)\n(.*?)^(?=\$|```)"))
def test_commands(cli, command, output):
    status, found, _ = cli(*shlex.split(command))
    if command.startswith("classify"):
        # Single precision rounds differently on other processors.
        found, output = ([float(w) if w[0].isdigit() else w for w in text.split()] for text in (found, output))
        output = pytest.approx(output, abs=0.01)
    assert (status, found) == (0, output)


@pytest.mark.parametrize("command", found(r"\.venv/bin/pdatalog ([^\n]*)"))
def test_the_first_command(cli, command):
    status, output, _ = cli(*shlex.split(command))
    assert (status, len(output.splitlines())) == (0, 13)


@pytest.mark.parametrize("page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda p: p.stem)
def test_python(page):
    text = page.read_text("utf-8").replace("```", "")
    assert doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
