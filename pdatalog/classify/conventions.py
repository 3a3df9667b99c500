"""What scikit-learn asks of an estimator besides its predictions."""

import sys
from typing import Any, Self

import numpy as np
lazy from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError
from pdatalog.corpus.arrays import Layout

_OPTIONS = ("program", "params", "embed", "seed", "learn", "client")


class Estimator:
    _layout: Layout

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def set_params(self, **options: Any) -> Self:
        for name in options.keys() - _OPTIONS:
            raise UsageError(f"there is no option `{name}`", hint=f"the options are {', '.join(_OPTIONS)}")
        for name, value in options.items():
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        inputs = InputTags(sparse=True, string=True, positive_only=True)
        # As with naive Bayes, points in a plane are poor counts.
        tags = ClassifierTags(poor_score=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=tags, input_tags=inputs)

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if value]
        return f"Classifier({', '.join(changed)})"

    @property
    def n_features_in_(self) -> int:
        if self._layout.width is None:
            raise AttributeError("texts have no number of features")
        return self._layout.width

    @property
    def feature_names_in_(self) -> Array:
        if self._layout.names is None:
            raise AttributeError("this classifier was not fitted on a frame or a table")
        return np.array(self._layout.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_layout")

    def _check_fitted(self) -> None:
        """The error is also scikit-learn's `NotFittedError`, which nobody can catch without having imported it."""
        if not self.__sklearn_is_fitted__():
            theirs = sys.modules.get("sklearn.exceptions")
            kind = type("NotFittedError", (UsageError, theirs.NotFittedError), {}) if theirs else UsageError
            raise kind("this classifier has not been fitted", hint="call `fit` first")
