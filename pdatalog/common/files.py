"""Files that are replaced only when complete, and never by the command that reads them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import shutil

from pdatalog.common.errors import DataError, UsageError

# What is being written now, for a process that has to end at once.
_unfinished: set[Path] = set()
# What the running command will replace, by the option that names it.
_outputs: dict[str, os.stat_result] = {}
_FOLDER_SETTINGS = ("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r")


@contextmanager
def writing_later(outputs: Mapping[str, str | None]) -> Iterator[None]:
    """Takes a command's outputs by option. Within it, `check_input` refuses them."""
    named = {option: path for option, path in outputs.items() if path}
    if len(set(map(os.path.realpath, named.values()))) < len(named):
        raise UsageError(f"{' and '.join(named)} name the same file", hint="give each its own")
    try:
        for option, path in named.items():
            if not Path(path).absolute().parent.is_dir():
                raise DataError(f"cannot write {path}: there is no such folder")
            # A terminal or a pipe is never replaced.
            if os.path.isfile(target := os.path.realpath(path)) or os.path.isdir(target):
                _outputs[f"{option} {path}"] = os.stat(target)
        yield
    finally:
        _outputs.clear()


def check_input(path: str | os.PathLike[str]) -> None:
    """Every reader calls this first, for a file or for a folder that it reads whole."""
    if not _outputs:
        return
    for each in (Path(path), *Path(path).rglob("*")):
        real = Path(os.path.realpath(each))
        for place in filter(os.path.exists, (real, *real.parents)):
            for output, status in _outputs.items():
                if os.path.samestat(status, place.stat()):
                    message = f"`{output}` would replace {each}, which this command reads"
                    raise UsageError(message, hint="write to another place; nothing was changed")


def is_clutter(name: str) -> bool:
    """A hidden file, or one that a file manager leaves in the folders that it shows."""
    return name.startswith(".") or name.lower() in _FOLDER_SETTINGS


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
    """An existing folder is replaced only if it has nothing but files of this pattern, and clutter, which stays."""
    target = Path(os.path.realpath(path))
    with _partial(target, path) as partial, _partial(target, path) as old:
        _clutter(target, pattern)
        partial.mkdir()
        yield partial
        # Looking again, as files may have come while the parts were written.
        for kept in _clutter(target, pattern):
            shutil.copy2(kept, partial, follow_symlinks=False)
        try:
            if target.exists():
                shutil.copymode(target, partial)
                target.rename(old)
            partial.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def _clutter(folder: Path, pattern: str) -> list[Path]:
    """Refuses a folder that holds anything else besides its parts."""
    entries = sorted(folder.iterdir()) if folder.exists() else []
    for each in entries:
        if not (each.is_file() and (each.match(pattern) or is_clutter(each.name))):
            message = f"{folder} holds other files than parts, such as {each.name}"
            raise DataError(message, hint="name a new or empty folder")
    return [each for each in entries if is_clutter(each.name)]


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
