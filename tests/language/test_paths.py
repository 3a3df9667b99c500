"""Paths as people write them on Windows."""

import pytest

import pdatalog


@pytest.mark.parametrize("path", [r"data\train", r"data\\train", "data/train"])
def test_a_backslash_in_a_path_is_no_escape(tmp_path, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.csv").write_text("name\nann\n")
    (tmp_path / "data/train.pdl").write_text("0.5::known(X) :- person(X).")
    (tmp_path / "main.pdl").write_text(f'@input person(name) from "{path}.csv". @include "{path}".')
    program = pdatalog.Program()
    program.include(tmp_path / "main.pdl")
    assert program.probability("known(ann)") == 0.5
