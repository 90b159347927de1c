"""`kubeplace page REPORT... -o FILE`: saved reports as one HTML page, side by side if there are several."""

from pathlib import Path

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.text import printable
from kubeplace.runner.cli import parser_for
from kubeplace.runner.reports import page, side_by_side
from kubeplace.runner.reports.model import Report


def main(arguments: list[str]) -> int:
    parser = parser_for("page")
    parser.add_argument(
        "reports", metavar="REPORT", nargs="+", type=Path, help="a report.json, or its directory"
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True, help="the page to write")
    options = parser.parse_args(arguments)
    files = [path / "report.json" if path.is_dir() else path for path in options.reports]
    reports = list(map(Report.read, files))
    if options.output.exists() and any(map(options.output.samefile, files)):
        raise BadInput(printable(f"{options.output} is one of the reports"))
    names = list(map(str, options.reports))
    text = side_by_side.render(reports, names) if len(reports) > 1 else page.render(reports[0])
    try:
        options.output.write_text(text, "utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInput(printable(f"cannot write {options.output}: {error.strerror}")) from None
    return 0
