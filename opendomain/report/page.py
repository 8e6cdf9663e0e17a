"""A run's page: one HTML file that needs nothing else."""

from collections import defaultdict
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader

from opendomain.report.outcome import Outcome

_WIDTH, _HEIGHT = 240, 80
_MOST_POINTS = 200
_MOST_CLASSES = 80  # a larger confusion matrix can't be read


class _Curve(NamedTuple):
    name: str
    points: str
    low: float
    high: float
    last: float


def render_page(outcome: Outcome, history: list[dict[str, Any]]) -> str:
    confusion = []
    if outcome.confusion is not None and max(outcome.confusion.shape) <= _MOST_CLASSES:
        rows = zip(outcome.target_classes, outcome.confusion.tolist(), strict=True)
        confusion = [(name, counts, sum(counts)) for name, counts in rows if sum(counts)]
    template = Environment(loader=PackageLoader("opendomain.report", ""), autoescape=True).get_template("page.html")
    return template.render(outcome=outcome, confusion=confusion, curves=_curves(history), width=_WIDTH, height=_HEIGHT)


def _curves(history: list[dict[str, Any]]) -> list[_Curve]:
    series: defaultdict[str, list[float]] = defaultdict(list)
    for row in history:
        for name, value in row.items():
            if value is not None and (name.startswith("loss/") or name in ("val/hos", "val/h", "val/called_novel")):
                series[name].append(value)
    curves = []
    for name, values in sorted(series.items()):
        if len(values) > 1:
            low, high, shown = min(values), max(values), values[:: -(-len(values) // _MOST_POINTS)]
            heights = [_HEIGHT * (high - value) / (high - low or 1) for value in shown]
            points = " ".join(f"{_WIDTH * i / (len(shown) - 1):.1f},{y:.1f}" for i, y in enumerate(heights))
            curves.append(_Curve(name, points, low, high, values[-1]))
    return curves
