import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from pdatalog.cli.main import run_command

# PDATALOG_EXAMPLES=5000 turns the property tests into a longer search with fresh seeds.
EXAMPLES = os.environ.get("PDATALOG_EXAMPLES")
settings.register_profile(
    "pdatalog",
    max_examples=int(EXAMPLES or 60),
    derandomize=not EXAMPLES,
    phases=[Phase.generate],
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("pdatalog")


@pytest.fixture
def shared():
    """The folder of outside data, which is no part of the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside data is absent")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command in this process; returns its status, output and error output."""

    def run(*arguments):
        try:
            status = run_command(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
