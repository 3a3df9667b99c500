"""Files that are replaced only when complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdatalog.errors import DataError

# What is being written now, for a process that has to end at once.
_unfinished: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the path to write to."""
    target = Path(os.path.realpath(path))
    with _partial(target, path) as partial:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            yield path
            return
        partial.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, partial)
        yield partial
        partial.replace(target)


@contextmanager
def replacing_folder(path: Path, pattern: str) -> Iterator[Path]:
    """An existing folder is replaced only if it has nothing but files of this pattern."""
    target = Path(os.path.realpath(path))
    with _partial(target, path) as partial, _partial(target, path) as old:
        if target.exists() and not all(each.match(pattern) and each.is_file() for each in target.iterdir()):
            raise DataError(f"{path} holds other files than {pattern}", hint="name a new or empty folder")
        partial.mkdir()
        yield partial
        try:
            if target.exists():
                shutil.copymode(target, partial)
                target.rename(old)
            partial.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def remove_unfinished() -> None:
    for path in list(_unfinished):
        _remove(path)


@contextmanager
def _partial(target: Path, shown: Path) -> Iterator[Path]:
    _unfinished.add(partial := target.parent / f".{os.urandom(6).hex()}.partial")
    try:
        yield partial
    except BrokenPipeError:
        raise
    except OSError as fault:
        reason = os.strerror(fault.errno) if fault.errno else fault
        raise DataError(f"cannot write {shown}: {reason}", hint="it is unchanged") from None
    finally:
        _remove(partial)
        _unfinished.discard(partial)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def check_folder_of(path: str | os.PathLike[str] | None) -> None:
    """Fails before long work whose result could not be written."""
    if path and not Path(path).absolute().parent.is_dir():
        raise DataError(f"cannot write {os.fspath(path)}: there is no such folder")
