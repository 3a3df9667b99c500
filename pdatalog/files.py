"""Files that are replaced only when complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pdatalog.errors import DataError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the path to write to."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
            yield path
            return
        try:
            partial.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as fault:
        raise DataError(f"cannot write {path}: {fault.strerror or fault}", hint="the file is unchanged") from None


def check_folder_of(path: str | os.PathLike[str] | None) -> None:
    """Fails before long work whose result could not be written."""
    if path and not Path(path).absolute().parent.is_dir():
        raise DataError(f"cannot write {os.fspath(path)}: there is no such folder")
