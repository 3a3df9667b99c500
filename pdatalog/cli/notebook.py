"""The `%%pdatalog` cell magic, which `%load_ext pdatalog` installs."""

import sys
from typing import Any

lazy from IPython.display import display

from pdatalog.api.program import Program
from pdatalog.cli.inputs import completed, inputs_of
from pdatalog.common.errors import Error


def load_ipython_extension(shell: Any) -> None:
    def pdatalog(line: str, cell: str) -> None:
        """Run the cell as a program. `%%pdatalog NAME` also leaves the program in that variable."""
        # A program of its own, because running a cell again must not state its events twice.
        program = Program()
        try:
            tables = program.execute(_with_queries(cell), name="<cell>")
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            return
        for warning in program.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        if name := line.strip():
            shell.push({name: program})
        elif not tables:
            print("note: this cell asks nothing; write a query such as `?- path(a, X)`", file=sys.stderr)
        display(*tables)

    shell.register_magic_function(pdatalog, "cell")


def _with_queries(cell: str) -> str:
    """As in the shell, a query needs no full stop, and a bare goal is asked."""
    return "".join(completed(each).removesuffix("\n") + "\n" for each in inputs_of(cell.splitlines(keepends=True)))
