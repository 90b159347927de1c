"""Writes docs/cases.md from the cases themselves. Run it as `python docs/catalogue.py`."""

import sys
from collections import defaultdict
from pathlib import Path

import pytest

from kubeplace.suites.markers import OTHERS, SUBJECTS
lazy from kubeplace.runner.plugin.describing import statement_of, subject_of

DOCS = Path(__file__).resolve().parent
INTRODUCTION = """# Cases

Generated from the cases by `python docs/catalogue.py`. Select a marker with `-m`, and a
case with `-k`. A case with several rows runs once for each.
"""


class Catalogue:
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        rows: dict[str, dict[str, list[pytest.Item]]] = defaultdict(lambda: defaultdict(list))
        for item in sorted(session.items, key=lambda item: item.nodeid):
            rows[subject_of(item)][item.nodeid.partition("[")[0]].append(item)
        lines = [INTRODUCTION, "| Marker | Cases | Meaning |", "|---|---|---|"]
        for marker, meaning in (SUBJECTS | OTHERS).items():
            if count := sum(1 for item in session.items if item.get_closest_marker(marker)):
                lines.append(f"| `{marker}` | {count} | {meaning} |")
        for subject in filter(rows.__contains__, [*SUBJECTS, "other"]):
            lines += [
                "",
                f"## {subject}",
                "",
                "| Case | Rows | Statement | Markers and needs |",
                "|---|---|---|---|",
            ]
            lines += [_row(name.rpartition("::")[2], items) for name, items in rows[subject].items()]
        self.text = "\n".join(lines) + "\n"


def _row(name: str, items: list[pytest.Item]) -> str:
    markers = [marker for item in items for marker in item.iter_markers()]
    notes = sorted({f"`{marker.name}`" for marker in markers if marker.name in OTHERS})
    notes += sorted(
        {need.name.lower().replace("_", " ") for m in markers if m.name == "needs" for need in m.args}
    )
    return f"| `{name}` | {len(items)} | {statement_of(items[0])} | {', '.join(notes)} |"


if __name__ == "__main__":
    catalogue = Catalogue()
    status = pytest.main(["--collect-only", "-qqq", str(DOCS.parent / "suites")], plugins=[catalogue])
    if status == pytest.ExitCode.OK:
        Path(sys.argv[1] if sys.argv[1:] else DOCS / "cases.md").write_text(catalogue.text)
    sys.exit(status)
