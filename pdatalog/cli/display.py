"""Tables for a person at a terminal."""

from pdatalog import Answers
from pdatalog.common.errors import printable
from pdatalog.common.values import spell

_MOST_ROWS = 40


def show_answers(tables: list[Answers]) -> None:
    for answers in tables:
        if not answers:
            print(printable(f"no answers to {answers.query}"))
            continue
        header = [
            *(answers.variables or ["answer"]),
            "probability",
            *([] if answers.is_exact else ["interval", "method"]),
        ]
        rows = [
            [*(list(map(spell, bindings.values())) or [text]), f"{chance:.10g}", f"[{lower:.4g}, {upper:.4g}]", method]
            for text, bindings, chance, lower, upper, method in answers[:_MOST_ROWS]
        ]
        show_table(header, [row[: len(header)] for row in rows])
        if len(answers) > _MOST_ROWS:
            print(f"and {len(answers) - _MOST_ROWS:,} more; `.mode tsv` prints all")


def show_table(header: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # `Text` keeps rich from reading a user's brackets as markup.
    table = Table(*[Column(Text(name), overflow="fold") for name in header], box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*[Text(printable(cell)) for cell in row])
    Console(highlight=False).print(table)
