"""The scripts among the examples. The programs there run with the docs."""

import runpy

from places import EXAMPLES

import pdatalog


def test_the_standard_library(tmp_path):
    runpy.run_path(str(EXAMPLES / "standard_library.py"))["main"](tmp_path)
    default, text = pdatalog.evaluate(tmp_path, ["hypertext", "cdi_text"], known=0.2, splits=2).programs
    assert default["accuracy"] > max(80, text["accuracy"])


def test_misfiled_documents():
    first, *_ = pdatalog.Classifier().misfiled(EXAMPLES / "catalogue")
    assert (first["doc"], first["label"], first["class"]) == ("r45", "cakes", "beer")
