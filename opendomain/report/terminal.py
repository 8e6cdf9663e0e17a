"""The short table that ends every run."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from opendomain.report.outcome import Outcome

_LARGEST = 12


def print_outcome(outcome: Outcome, folder: Path, tracking: str | None) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(f"\n{outcome.title}", style="bold", soft_wrap=True)
    console.print(f"{outcome.setting}\n{outcome.tally}", soft_wrap=True)
    if outcome.metrics:
        table = Table("metric", Column("%", justify="right"), "", box=box.SIMPLE)
        for row in outcome.metric_rows:
            table.add_row(*row)
    else:
        largest = sorted(zip(outcome.predictions, outcome.sizes, strict=True), key=lambda pair: -pair[1])[:_LARGEST]
        title = "largest predictions" if len(outcome.predictions) > _LARGEST else "prediction"
        table = Table(title, Column("samples", justify="right"), box=box.SIMPLE)
        for name, size in largest:
            table.add_row(name, f"{size:,}")
    console.print(table)
    files = ", ".join(sorted(path.name + "/" * path.is_dir() for path in folder.iterdir()))
    console.print(f"Files are in {folder}: {files}", soft_wrap=True)
    if tracking:
        console.print(f"Weights & Biases: {tracking}", soft_wrap=True)
