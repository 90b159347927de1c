"""Failed cases for the terminal: what should hold, what was seen, and how to see it again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from kubeplace.runner.reports.model import Case

_MOST_FOLDED = 10


def lines(failed: Sequence[Case]) -> Iterator[tuple[str, str | None]]:
    """Each with its colour, if any. Of those with one cause or message, only the first is shown whole."""
    groups = defaultdict[object, list[Case]](list)
    for case in failed:
        groups[(case.cause, case.profile) if case.cause else case.message].append(case)
    for first, *others in groups.values():
        yield f"FAILED {first.id}", "red"
        yield f"  {first.statement}\n\n{indent(first.message, '    ')}\n", None
        if first.cause:
            yield f"  likely cause: {first.cause}", None
        yield f"  rerun: {first.rerun}", None
        if others:
            yield f"  with the same {'cause' if first.cause else 'message'}:", None
            yield from ((f"    {case.id}", None) for case in others[:_MOST_FOLDED])
        if rest := others[_MOST_FOLDED:]:
            yield f"    and {len(rest)} more", None
        yield "", None
