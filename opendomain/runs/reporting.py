"""Writing a run's page from what its folder keeps."""

from pathlib import Path

from opendomain.files import write_text
from opendomain.messages import InputError, note
from opendomain.report.history import read_history
from opendomain.report.layout import MapSample
from opendomain.report.outcome import Outcome
from opendomain.report.page import render_page
from opendomain.report.thumbnails import thumbnails
from opendomain.runs.groups import GROUPS, read_edits
from opendomain.runs.samples import relocated

REPORT = "report.html"


def write_report(run: str | Path, target: str | Path | None = None) -> Path:
    """Write `report.html`, with the names in `groups.csv`. `target` is where the run's target lies, if it has moved."""
    folder = Path(run).expanduser()
    outcome = Outcome.load(folder)
    edits = read_edits(folder, [one.name for one in outcome.classes])
    sheets = [*outcome.novel, *outcome.classes]
    place = {file: relocated(file, outcome, target) for one in sheets for _, _, file in one.samples if file}
    found = thumbnails(place.values())
    if missing := [file for file in place.values() if not Path(file).exists()]:
        if len(missing) == len(place) and (folder / REPORT).exists():
            raise InputError(
                f"The run's pictures are gone, such as {missing[0]}, so its page is left as it is. "
                "If they have moved, give the target's new place as --target."
            )
        note(f"{len(missing)} of the page's pictures are gone, such as {missing[0]}.")
    pictures = {file: found[now] for file, now in place.items() if now in found}
    write_text(folder / REPORT, render_page(outcome, read_history(folder), MapSample.load(folder), pictures, edits))
    return folder / REPORT


def page_is_stale(folder: Path) -> bool:
    """Whether it is missing, or older than the user's table."""
    page, table = folder / REPORT, folder / GROUPS
    return not page.exists() or (table.exists() and table.stat().st_mtime_ns > page.stat().st_mtime_ns)
