"""Several reports on one page, with a column for each. Only the cases that differ are open."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubeplace.runner.reports.model import Case, Report
from kubeplace.runner.reports.page import template


@dataclass(frozen=True)
class Row:
    """One case, as each report has it."""

    cases: list[Case | None]

    @property
    def any(self) -> Case:
        """A case that never ran has no statement."""
        return max(filter(None, self.cases), key=lambda case: bool(case.statement))

    @property
    def differs(self) -> bool:
        return len({case and case.verdict for case in self.cases}) > 1


def render(reports: Sequence[Report], names: Sequence[str]) -> str:
    """`names` head the columns if neither releases nor targets tell them apart."""
    by_id = [{case.id: case for case in report.cases} for report in reports]
    rows = [
        Row([cases.get(identity) for cases in by_id]) for identity in dict.fromkeys(*cases for cases in by_id)
    ]
    releases = [
        report.versions.get("kube-scheduler") or report.versions.get("kube-apiserver") for report in reports
    ]
    choices = (releases, [report.target for report in reports])
    subjects = [report.by_subject() for report in reports]
    return template("side_by_side.html.j2").render(
        reports=reports,
        headings=next((each for each in choices if all(each) and len(set(each)) == len(each)), names),
        subjects={
            name: [own.get(name) for own in subjects] for name in dict.fromkeys(*own for own in subjects)
        },
        differing=[row for row in rows if row.differs],
        alike=[row for row in rows if not row.differs],
    )
