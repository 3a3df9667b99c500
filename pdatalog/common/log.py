"""What the library says while it works. The command line shows both; other callers may listen."""

import logging

notices = logging.getLogger("pdatalog")
progress = logging.getLogger("pdatalog.progress")


def report_progress(activity: str, done: int, total: int, unit: str | None = None) -> None:
    """Logs `sampling: 40%`, or with a unit `answering: part 2 of 5`. A terminal draws the record's `share` as a bar."""
    done = min(done, total)
    amount = f"{unit} {done:,} of {total:,}" if unit else f"{100 * done // max(total, 1)}%"
    progress.info("%s: %s", activity, amount, extra={"share": done / max(total, 1)})
