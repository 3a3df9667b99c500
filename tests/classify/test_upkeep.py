"""Reasons, saved models under evaluation, and folders of text files."""

import corpora
import pytest

import pdatalog


def test_reasons_are_the_documents_own_words_and_links(tmp_path):
    tables = corpora.linked(0, 90)
    texts, labels = dict(tables["document"]), dict(tables["label"])
    links = {pair for source, target, _ in tables["link"] for pair in ((source, target), (target, source))}
    found = list(pdatalog.Classifier().fit(corpora.write(tmp_path, tables)).classify(reasons=True))
    telling, agreeing = [], []
    for row in found:
        words, _, linked = (
            list(filter(None, part.strip("; ").split(", "))) for part in row["reasons"].partition("linked with ")
        )
        assert set(words) <= set(texts[row["doc"]].split()) and {(row["doc"], each) for each in linked} <= links
        telling += [words[0].startswith(row["class"])] if row["class"] in texts[row["doc"]] else []
        agreeing += [labels[each] == row["class"] for each in linked]
    assert sum(telling) >= 0.9 * len(telling) > 9 and sum(agreeing) >= 0.9 * len(agreeing) > 20


def test_a_saved_model_scores_as_it_predicts(tmp_path):
    tables = corpora.linked(0, 90)
    folder = corpora.write(tmp_path / "corpus", tables)
    fitted = pdatalog.Classifier().fit(folder)
    fitted.save(tmp_path / "model")
    right = [row["class"] == dict(tables["label"])[row["doc"]] for row in fitted.classify()]
    evaluation = pdatalog.Classifier.load(tmp_path / "model").evaluate(folder)
    assert "scored on 30 documents" in evaluation.method
    assert evaluation.programs.column("accuracy") == pytest.approx([100 * sum(right) / 30], abs=0.01)


def test_a_folder_of_text_files(tmp_path):
    files = {
        "bread/rye.txt": "\ufeffflour <yeast> oven",
        "soup/leek.md": "# Broth\nSee [the pot](../pot.md).",
        "pot.md": "*broth*",
        "loaf.TXT": "yeast",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    found = pdatalog.Classifier().fit(tmp_path).classify()
    assert [(row["doc"], row["class"]) for row in found] == [("loaf.TXT", "bread"), ("pot.md", "soup")]
    assert pdatalog.load("hypertext", facts=tmp_path).probability("link('soup/leek.md', 'pot.md')") == 1
    (tmp_path / "loaf.TXT").write_bytes(b"\xe9")
    with pytest.raises(pdatalog.DataError, match="not UTF-8"):
        pdatalog.read_corpus(tmp_path)


def test_a_readme_beside_tables_is_no_document(tmp_path):
    corpora.write(tmp_path, {"label": [("a", "x")], "link": [("a", "b", 1)]})
    (tmp_path / "README.md").write_text("about these tables")
    assert pdatalog.read_corpus(tmp_path).documents == ["a", "b"]


def test_no_column_of_text_is_dropped_in_silence(tmp_path, caplog):
    (tmp_path / "document.csv").write_text("doc,title,text,year\na,Rye loaf,flour,2020\n")
    pdatalog.read_corpus(tmp_path)
    assert "text in `title` too" in caplog.text
