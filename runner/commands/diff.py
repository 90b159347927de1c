"""`kubeplace diff OLD.json NEW.json`: what changed between two reports. Exits with 1 on a regression."""

from pathlib import Path

from kubeplace.helpers.util.text import printable
from kubeplace.runner.cli import parser_for
from kubeplace.runner.reports.compare import compare
from kubeplace.runner.reports.model import Report


def main(arguments: list[str]) -> int:
    parser = parser_for("diff")
    for name in ("old", "new"):
        parser.add_argument(
            name, metavar=f"{name.upper()}.json", type=Path, help="a report.json, or its directory"
        )
    parser.add_argument(
        "--tolerance",
        metavar="PERCENT",
        type=float,
        default=5,
        help="how far a measurement may move (default: 5)",
    )
    options = parser.parse_args(arguments)
    if not options.tolerance >= 0:
        parser.error("--tolerance must be 0 or more")
    old, new = (
        Report.read(path / "report.json" if path.is_dir() else path) for path in (options.old, options.new)
    )
    changes = compare(old, new, options.tolerance / 100)
    sections = {
        "versions": changes.versions,
        "regressions": changes.regressions,
        "other changed verdicts": changes.verdicts,
        "figures that drifted": changes.drift,
    }
    for title, lines in sections.items():
        if lines:
            print(f"{title} ({len(lines)}):", *(f"  {printable(line)}" for line in lines), sep="\n")
    if not any(sections.values()):
        print(f"no change in {len(new.cases)} cases")
    return 1 if changes.regressions else 0
