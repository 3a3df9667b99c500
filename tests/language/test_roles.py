"""Predicates of every role can be told apart, sorted and sent to another process."""

import pickle
import random

from pdatalog.language.syntax import Predicate, observed, subject_of

PLAIN = Predicate("p", 2)
BASE = PLAIN.auxiliary("base", 2)
IN_ORDER = [
    PLAIN,
    BASE,
    observed(BASE, True),
    observed(PLAIN, False),
    observed(PLAIN, True),
    Predicate("p", 2, "caused"),
]


def test_roles_sort_and_pickle():
    shuffled = pickle.loads(pickle.dumps(random.Random(0).sample(IN_ORDER, len(IN_ORDER))))
    assert sorted(set(shuffled)) == IN_ORDER


def test_only_a_listing_has_a_subject():
    assert subject_of(observed(BASE, False)) == (BASE, False)
    assert subject_of(observed(PLAIN, True).auxiliary("demand (0,)", 1)) is None
