"""Programs side by side, on the same splits of one corpus."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pdatalog.api.loader import Loader
from pdatalog.api.options import checked, parameters_of, settings_of
from pdatalog.classify.experiment import (
    TAGS_BY_DEFAULT,
    Experiment,
    Split,
    corpus_in,
    default_program,
    definition_of,
    seeded,
)
from pdatalog.classify.measures import measure
from pdatalog.classify.sets import measure_sets
from pdatalog.classify.snapshots import SavedModel
from pdatalog.classify.tuning import tuned
from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.cluster import using
from pdatalog.common.errors import DataError, UsageError, within_limits
from pdatalog.common.log import notices, report_progress
from pdatalog.common.matrices import summed
from pdatalog.common.values import Number, Value, in_standard_order
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.folder import BY_DOCUMENT
from pdatalog.corpus.paths import path_key
from pdatalog.corpus.single_table import TableCorpus
from pdatalog.data.database import is_among, where
from pdatalog.language.sources import ProgramFile, shipped_programs
from pdatalog.results.reports import Report, report_of

# A program, or one with its own parameters.
type Entry = ProgramFile | tuple[ProgramFile, Mapping[str, Number]]

# The share of labels trained on, and the splits averaged, since one split of a small corpus is noisy.
_KNOWN, _SPLITS = 0.7, 5


class Evaluation(NamedTuple):
    """Percentages, averaged over the splits."""

    method: str
    programs: Report
    classes: Report

    def __repr__(self) -> str:
        return f"{self.method}\n{self.programs}"


class Scored(NamedTuple):
    measures: dict[str, float]
    # For each class: its documents, those put into it, and those rightly so.
    classes: dict[Value, Array]


def frommholz_table() -> dict[str, Entry]:
    """The nine experiments of Frommholz's Table 1, which leave the cross-links out."""
    shipped = shipped_programs()
    experiments: dict[str, tuple[Path, dict[str, Number]]] = {"IDF50": (shipped["frommholz_terms"], {})}
    for down, up in ((1, 2), (2, 8), (7, 8)):
        experiments[f"0{down}0{up}"] = shipped["frommholz"], {"down": down / 10, "up": up / 10}
    table: dict[str, Entry] = {"OH": shipped["frommholz_flat"]}
    for name, (program, params) in experiments.items():
        table |= {name + " adapt" * adapt: (program, {**params, "adapt": adapt, "crosslinks": 0}) for adapt in (0, 1)}
    return table


def evaluate(
    corpus: str | os.PathLike[str] | Corpus,
    programs: Sequence[Entry] | Mapping[str, Entry] | None = None,
    *,
    params: Mapping[str, Number] | None = None,
    embed: Embedder | None = None,
    known: float | None = None,
    splits: int | None = None,
    seed: int = 0,
    learn: Sequence[str] = (),
    ranks: bool | None = None,
    client: Any = None,
) -> Evaluation:
    """On the corpus's own split, or on seeded ones if it has none or `known` is given."""
    seed = settings_of({"seed": seed}).seed
    splits = None if splits is None else checked("splits", splits)
    with within_limits(), using(client):
        experiments = experiments_for(corpus, programs, params or {}, embed, seed)
        declared = [experiment.definition.analysis.parameters for experiment in experiments.values()]
        for unknown in set(learn).difference(*declared):
            raise UsageError(f"no program has the parameter `{unknown}` to learn")
        chosen, method = splits_for(next(iter(experiments.values())), known, splits, seed)
        summary, by_class = [], list[dict[str, Any]]()
        for name, experiment in experiments.items():
            experiment.check_read(vector=embed)
            learned = [each for each in learn if each in experiment.definition.analysis.parameters]
            results = []
            for number, split in enumerate(chosen, 1):
                report_progress(f"evaluating {name}", number, len(chosen), "split")
                trained = experiment.hiding(split.hidden)
                results.append(score(experiment, tuned(trained, learned) if learned else trained, split.scored, ranks))
            summary.append({"program": name, **_averaged(results)})
            by_class += ({"program": name, **row} for row in _per_class(results))
    return Evaluation(method, report_of(summary), report_of(by_class))


def evaluate_saved(saved: SavedModel, corpus: Corpus, ranks: bool | None) -> Evaluation:
    """The documents are classified as new ones. Those outside a split's `test` keep what the model knows of them."""
    spellings = {path_key(name): name for name in saved.snapshot.classes}
    labels = Experiment(saved.definition, Loader(corpus), corpus, fitted=saved.snapshot.fitted).labels
    if isinstance(corpus, TableCorpus):
        labels = [(document, spellings.get(path_key(name), name)) for document, name in labels]
    tested = set(corpus.split.get("test") or [document for document, _ in labels])
    if not (scored := list(dict.fromkeys(document for document, _ in labels if document in tested))):
        raise DataError("there is no labelled document to score", hint="`pdatalog classify --model` needs no labels")
    tables, known = corpus.whole_tables(), set(saved.snapshot.documents) - tested
    tables |= {name: where(tables[name], ~is_among(tables[name], 0, known)) for name in BY_DOCUMENT}
    applied, _ = saved.applied_to(Corpus(tables, corpus.embed, corpus.folder), None)
    results = [score(applied, applied, scored, ranks, labels)]
    method = f"The saved model, scored on {len(scored):,} documents. Any whose label it was fitted on flatter it."
    by_class = [{"program": "saved", **row} for row in _per_class(results)]
    return Evaluation(method, report_of([{"program": "saved", **_averaged(results)}]), report_of(by_class))


def experiments_for(
    source: str | os.PathLike[str] | Corpus,
    programs: Sequence[Entry] | Mapping[str, Entry] | None,
    params: Mapping[str, Number],
    embed: Embedder | None,
    seed: int,
) -> dict[str, Experiment]:
    """Each of `params` is set in the programs that have it, and that come with no value for it."""
    corpus = None if programs else corpus_in(source, embed)
    if not isinstance(programs, Mapping):
        listed = [programs] if isinstance(programs, (str, os.PathLike)) and programs else programs
        programs = {_name(entry): entry for entry in listed} if listed else {}
    if corpus:
        if (program := default_program(corpus)).stem == "tags":
            notices.warning(TAGS_BY_DEFAULT)
        programs = {program.stem: program}
    definitions = {
        name: definition_of(*(entry if isinstance(entry, tuple) else (entry, None))) for name, entry in programs.items()
    }
    for name, value in params.items():
        having = [key for key, each in definitions.items() if name in each.analysis.parameters] or [*definitions]
        fixed = {key for key, entry in programs.items() if isinstance(entry, tuple) and name in entry[1]}
        if not (having := [key for key in having if key not in fixed]):
            raise UsageError(f"every program that has `{name}` comes with its own value for it")
        definitions |= {key: definitions[key].with_parameters(parameters_of({name: value})) for key in having}
    corpus = corpus or corpus_in(source, embed, any(each.analysis.uses_corpus for each in definitions.values()))
    loader = Loader(corpus)
    return {name: Experiment(definition, loader, corpus, seed=seed) for name, definition in definitions.items()}


def splits_for(experiment: Experiment, known: float | None, number: int | None, seed: int) -> tuple[list[Split], str]:
    labelled = experiment.labelled
    if experiment.corpus.split and known is None and number is None:
        split = _published(experiment.corpus.split, labelled)
        trained = len(labelled) - len(split.hidden)
        return [split], f"The corpus's split: trained on {trained:,} documents, and scored on {len(split.scored):,}."
    chosen = [seeded(labelled, _KNOWN if known is None else known, seed + i) for i in range(number or _SPLITS)]
    if not (scored := len(chosen[0].scored)):
        raise DataError(f"of {len(labelled)} labelled documents, none is left to score", hint="lower `--known`")
    sizes = f"trained on {len(labelled) - scored:,} documents, and scored on {scored:,}"
    return chosen, f"The mean of {len(chosen)} seeded split{'s' * (len(chosen) > 1)}: {sizes}."


def _published(split: Mapping[Value, list[Value]], labelled: list[Value]) -> Split:
    """Only `train` is known, and `test` is scored."""
    training, testing = (set(split.get(part, ())) for part in ("train", "test"))
    if both := training & testing:
        hint = "keep one row in the split table"
        raise DataError(f"`{min(map(str, both))}` is in both `train` and `test`", hint=hint)
    for name, part in (("train", training), ("test", testing)):
        if part.isdisjoint(labelled):
            raise DataError(f"the split has no labelled `{name}` document", hint="use `--known` for seeded splits")
    return Split([each for each in labelled if each not in training], [each for each in labelled if each in testing])


def score(
    whole: Experiment,
    trained: Experiment,
    scored: Sequence[Value],
    ranks: bool | None = False,
    truth: Sequence[tuple[Value, ...]] = (),
) -> Scored:
    """By the `truth`, or `whole`'s labels. `ranks` adds Frommholz's measures; by default a hierarchy gets them."""
    scores = trained.scores
    numbers = dict(zip(scores.documents, count()))
    # A document that only its label mentions is missing once that is hidden, and gets no answer.
    missing = [each for each in scored if each not in numbers]
    numbers |= zip(missing, count(len(numbers)))
    scores = scores._replace(rows=np.append(scores.rows, np.full(len(missing), -1)))
    rows = np.sort(np.array([numbers[each] for each in scored]))
    wanted = set(scored)
    labels = [(numbers[document], name) for document, name in truth or whole.labels if document in wanted]
    taxonomy = whole.taxonomy_with([*scores.taxonomy.classes, *{name for _, name in labels}])
    classes = dict(zip(taxonomy.classes, count()))
    cells = np.array([(row, classes[name]) for row, name in set(labels)])
    owners, columns = rows.searchsorted(cells[:, 0]), cells[:, 1]
    truths = summed(owners, columns, None, (len(rows), taxonomy.size), np.float32)
    places = np.array([classes[name] for name in scores.taxonomy.classes], int)
    if scores.cuts is not None:
        found, tallies = measure_sets(scores, rows, truths, places)
        return Scored(found, {name: tally for name, tally in zip(taxonomy.classes, tallies) if tally.any()})
    found, guesses = measure(scores, rows, taxonomy, truths, places, not taxonomy.is_flat if ranks is None else ranks)
    covered, right = guesses >= 0, mask_of(owners[columns == guesses[owners]], len(rows))
    if trained.outputs_model:
        has_features = trained.models.posterior(trained.output).dataset.covered()
        covered &= np.append(has_features, np.zeros(len(missing), bool))[rows]
    found |= {"coverage": covered.mean(), "accuracy_covered": right[covered].mean() if covered.any() else np.nan}
    groups = columns, guesses[guesses >= 0], guesses[right]
    tallies = np.column_stack([np.bincount(each, minlength=taxonomy.size) for each in groups])
    return Scored(found, {name: tally for name, tally in zip(taxonomy.classes, tallies) if tally.any()})


def _name(entry: Entry) -> str:
    program, params = entry if isinstance(entry, tuple) else (entry, {})
    name = os.fspath(program) if isinstance(program, (str, os.PathLike)) else getattr(program, "name", "<program>")
    return " ".join([name, *(f"{key}={value}" for key, value in params.items())])


def _averaged(results: list[Scored]) -> dict[str, float]:
    found = {}
    for name in results[0].measures:
        values = np.array([result.measures.get(name, np.nan) for result in results], float)
        values = values[~np.isnan(values)] * (1 if name == "calibration_error" else 100)
        found[name] = round(float(values.mean()), 4 if name == "calibration_error" else 2) if len(values) else np.nan
        if name in ("accuracy", "precision_at_1") and len(results) > 1:
            found["deviation"] = round(float(values.std()), 2)
    return found


def _per_class(results: list[Scored]) -> Iterator[dict[str, Any]]:
    for name in in_standard_order({name for result in results for name in result.classes}):
        documents, put, right = np.sum([each.classes[name] for each in results if name in each.classes], 0).tolist()
        shares = {"precision": (right, put), "recall": (right, documents), "f1": (2 * right, documents + put)}
        figures = {key: round(100 * part / whole, 2) if whole else np.nan for key, (part, whole) in shares.items()}
        yield {"class": name, "documents": documents, **figures}
