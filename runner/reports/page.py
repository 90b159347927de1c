"""A report as one HTML page, with no script and nothing to fetch."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.runner.reports.model import Report, ReportedDecision

_PLOT_WIDTH, _PLOT_HEIGHT = 560, 180


@dataclass(frozen=True)
class Plot:
    """CPU use over time, in the page's coordinates."""

    lines: dict[str, str]
    limit: float
    bound: float
    most_cores: float
    seconds: float

    @classmethod
    def of(cls, series: dict[str, Any]) -> Plot:
        points = [*line for line in series["pods"].values()]
        most_cores = 1.15 * max([series["bound"], *(cores for _, cores in points)])
        plot = cls({}, series["limit"], series["bound"], most_cores, max([1, *(when for when, _ in points)]))
        for label, line in series["pods"].items():
            plot.lines[label] = " ".join(f"{plot.x(when)},{plot.y(cores)}" for when, cores in line)
        return plot

    def x(self, seconds: float) -> float:
        return round(_PLOT_WIDTH * seconds / self.seconds, 1)

    def y(self, cores: float) -> float:
        return round(_PLOT_HEIGHT * (1 - cores / self.most_cores), 1)


def template(name: str) -> Template:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)


def render(report: Report) -> str:
    return template("page.html.j2").render(
        report=report,
        cases=sorted(report.cases, key=lambda case: -case.verdict.gravity),
        plot=Plot.of,
        plugins_of=_plugins_of,
        colour=_colour,
        as_json=partial(json.dumps, ensure_ascii=False),
    )


def _plugins_of(decision: ReportedDecision) -> list[str]:
    """Those that scored or were expected to. The ones that tell nodes apart come last, where bars differ."""
    given = [*decision.scores.values(), *decision.expected.values()]
    names = dict.fromkeys(*scores for scores in given)
    return sorted(names, key=lambda name: len({scores.get(name) for scores in decision.scores.values()}) > 1)


def _colour(plugin: str) -> int:
    """The same for a plugin throughout the page."""
    known = list(DEFAULT_WEIGHTS)
    return known.index(plugin) if plugin in known else len(known)
