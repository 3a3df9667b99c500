"""Sentence embeddings, from a function or from a sentence-transformers model."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError, UsageError, optional_module
from pdatalog.common.log import report_progress

type Embedder = str | os.PathLike[str] | Callable[[list[str]], Any]

# Enough to fill a model's batches, and few enough to show progress.
_TEXTS_PER_CALL = 1024


def embedded(texts: Sequence[str], embedder: Embedder) -> Array:
    function = embedder if callable(embedder) else _model(os.fspath(embedder))
    # Texts of one length need no padding.
    order = np.argsort(list(map(len, texts)), kind="stable")
    parts: list[Array] = []
    for start in range(0, len(texts), _TEXTS_PER_CALL):
        report_progress("embedding", start, len(texts))
        batch = [texts[row] for row in order[start : start + _TEXTS_PER_CALL]]
        vectors = np.asarray(function(batch))
        is_matrix = vectors.ndim == 2 and vectors.dtype.kind in "biuf" and np.isfinite(vectors).all()
        if not is_matrix or vectors.shape != (len(batch), (parts or [vectors])[0].shape[1]):
            raise UsageError("`embed` must give a row of finite numbers for each text, always of one length")
        parts.append(vectors.astype(np.float32))
    return np.concatenate(parts)[order.argsort()]


@lru_cache(1)
def _model(name: str) -> Callable[[list[str]], Any]:
    library = optional_module("sentence_transformers", "embed", "embedding")
    try:
        model = library.SentenceTransformer(name, trust_remote_code=False)
    except (OSError, ValueError) as fault:
        hint = "give the name of a sentence-transformers model, or the folder that holds one"
        raise DataError(f"the model `{name}` cannot be loaded: {str(fault).splitlines()[0]}", hint=hint) from None
    return lambda texts: model.encode(texts, batch_size=64, show_progress_bar=False)
