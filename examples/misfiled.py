"""Lists the documents of a corpus that seem to belong elsewhere, by hiding each part of the labels in turn.

python examples/misfiled.py examples/catalogue
"""

import sys
from collections import defaultdict

import pdatalog

PARTS = 10
# How much likelier another class must be than the document's own.
ODDS = 10


def misfiled(corpus):
    filed = defaultdict(list)
    for document, name in corpus.labels:
        filed[document].append(name)
    for part in range(PARTS):
        hidden = list(filed)[part::PARTS]
        classifier = pdatalog.Classifier().fit(corpus, hidden=hidden)
        chances = dict(zip(classifier.documents_, classifier.predict_proba()))
        for document in hidden:
            own = dict(zip(classifier.classes_.tolist(), chances[document]))
            best = max(own, key=own.get)
            if own[best] > max(0.5, *(ODDS * own.get(name, 0) for name in filed[document])):
                yield own[best], document, filed[document][0], best


if __name__ == "__main__":
    for chance, document, name, best in sorted(misfiled(pdatalog.read_corpus(sys.argv[1])), key=lambda row: -row[0]):
        print(f"{document!r} is filed under {name!r}, and looks like {best!r} ({chance:.0%})")
