"""Libraries that only some features need."""

from importlib import import_module
from typing import Any

from pdatalog.errors import UsageError


def optional_module(name: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        hint = f'in the folder of pdatalog\'s source, run: pip install ".[{extra}]"'
        raise UsageError(f"{purpose} needs `{name.partition('.')[0]}`, from the extra `{extra}`", hint=hint) from None
