"""Standard error: notices, findings, and on a terminal one line of progress."""

import logging
import shutil
import sys
import time
import traceback
from pathlib import Path

from pdatalog import Error
from pdatalog.common.errors import printable
from pdatalog.common.files import replacing

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_MOST_WARNINGS = 10


def unforeseen(fault: Exception) -> str:
    """What the user sees of a fault in pdatalog itself."""
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    where = f"{Path(frame.filename).name}:{frame.lineno}"
    return printable(f"error: pdatalog failed unexpectedly at {where} with {fault!r}; please report this")


def _harmless(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._next_redraw = time.monotonic() + _QUIET_SECONDS
        self._drawn = False
        logger = logging.getLogger("pdatalog")
        logger.handlers = [self]
        logger.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.say(f"note: {printable(record.getMessage())}")
        elif time.monotonic() >= self._next_redraw:
            self._next_redraw, self._drawn = time.monotonic() + _REDRAW_SECONDS, True
            line = printable(record.getMessage())[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        self.clear()
        print(_harmless(text), file=sys.stderr, flush=True)

    def report(self, finding: Error) -> None:
        self.say(f"{finding.label}: {finding}")

    def warn(self, warnings: list[Error]) -> None:
        for warning in warnings[:_MOST_WARNINGS]:
            self.report(warning)
        if len(warnings) > _MOST_WARNINGS:
            self.say(f"note: `pdatalog check` lists {len(warnings) - _MOST_WARNINGS} more warnings")

    def emit_result(self, text: str, path: str | None) -> None:
        self.clear()
        text = _harmless(text)
        if path is None:
            print(text)
            return
        with replacing(Path(path)) as partial:
            partial.write_text(text + "\n", encoding="utf-8")
