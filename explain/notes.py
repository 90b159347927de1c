"""Whatever could make an answer differ from the user's own cluster."""

from collections.abc import Iterable

from kubeplace.helpers.util.text import printable

MOST_LISTED = 10


class Notes:
    """Each remark is made once, followed by everything that it applies to."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, remark: str, *subjects: str) -> None:
        self._subjects.setdefault(remark, {}).update(dict.fromkeys(subjects))

    def lines(self) -> list[str]:
        return [
            printable(f"{remark}: {listed(sorted(subjects))}" if subjects else remark)
            for remark, subjects in self._subjects.items()
        ]


def listed(names: Iterable[str], most: int | None = MOST_LISTED) -> str:
    names = list(names)
    shown = names[:most]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else "")
