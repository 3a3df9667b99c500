"""Standard error: notices, findings, and on a terminal one line of progress."""

import logging
import sys
import time
import traceback
from pathlib import Path

lazy import rich.console
lazy import rich.progress_bar
lazy import rich.table
lazy import rich.text

from pdatalog import Error
from pdatalog.common.errors import printable
from pdatalog.common.files import replacing

# A shorter job needs no progress, and would wait for rich to load.
_QUIET_SECONDS = 0.5
# Smooth to the eye, and cheap.
_REDRAW_SECONDS = 0.1
# Leaves room for the text on a terminal of 80 columns.
_BAR_COLUMNS = 30
# More would push the answers off the screen.
_MOST_WARNINGS = 10
_ERASE_LINE = "\r\x1b[K"


def unforeseen(fault: Exception) -> str:
    """What the user sees of a fault in pdatalog itself."""
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    where = f"{Path(frame.filename).name}:{frame.lineno}"
    return printable(f"error: pdatalog failed unexpectedly at {where} with {fault!r}; please report this")


def _harmless(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _progress_line(text: str, share: float | None) -> str:
    """Rich's live display is not used: it hides the cursor, which a killed process could not show again."""
    terminal = rich.console.Console(stderr=True)
    width = terminal.width - 1
    cells: list[rich.console.RenderableType] = [rich.text.Text(text, no_wrap=True, overflow="ellipsis")]
    if share is not None:
        cells.insert(0, rich.progress_bar.ProgressBar(1, share, width=min(_BAR_COLUMNS, width // 2)))
    line = rich.table.Table.grid(padding=(0, 1))
    line.add_row(*cells)
    with terminal.capture() as capture:
        terminal.print(line, width=width)
    return capture.get().partition("\n")[0]


class Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.start_job()
        self._drawn = False
        logger = logging.getLogger("pdatalog")
        logger.handlers = [self]
        logger.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)

    def start_job(self) -> None:
        self._next_redraw = time.monotonic() + _QUIET_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.say(f"note: {printable(record.getMessage())}")
        elif time.monotonic() >= self._next_redraw:
            self._next_redraw, self._drawn = time.monotonic() + _REDRAW_SECONDS, True
            line = _progress_line(printable(record.getMessage()), getattr(record, "share", None))
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            self._drawn = False
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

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
        if path is None:
            print(_harmless(text))
            return
        with replacing(Path(path)) as partial:
            partial.write_text(_harmless(text) + "\n", encoding="utf-8")
