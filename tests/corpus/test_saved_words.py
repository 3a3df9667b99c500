"""A saved model splits new texts as it split those that it learned from."""

import json

import numpy as np
import pytest
from places import FIXTURES

import pdatalog


def test_a_model_of_format_1_keeps_its_words(tmp_path):
    expected = json.loads((FIXTURES / "words/spellings_1.json").read_text())
    opened = pdatalog.Classifier.load(FIXTURES / "words/spellings_1.model")
    opened.save(tmp_path / "model")
    for each in (opened, pdatalog.Classifier.load(tmp_path / "model")):
        assert each.predict_proba(list(expected)) == pytest.approx(np.array(list(expected.values())), abs=1e-5)
