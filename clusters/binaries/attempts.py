"""Remembering a source that failed, so that the processes of one run wait for it only once."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar

from kubeplace.clusters.binaries.cache import Damaged, entry, locked, say
from kubeplace.helpers.errors import BadInput, EnvironmentFault


class Run:
    id: ClassVar[str] = secrets.token_hex(8)
    """The main process hands its own to its workers."""


class SourceFailed(EnvironmentFault):
    """A source could not give a binary. The next one may."""


_REMEMBERED = frozendict({kind.__name__: kind for kind in (SourceFailed, Damaged, BadInput)})


@contextmanager
def once_a_run(source: str, instead: str | None = None, getting: str | None = None) -> Iterator[None]:
    """Take turns at a source. After a failure in this run, raise it again and skip the block.

    The first failure is printed with what happens `instead`.
    """
    note = entry(f"{source}.failed")
    with locked(f"{source}.attempt", getting):
        with suppress(FileNotFoundError, ValueError):
            run, kind, reason = json.loads(note.read_text())
            if run == Run.id:
                raise _REMEMBERED[kind](reason)
        try:
            yield
        except (SourceFailed, Damaged, BadInput) as failure:
            note.write_text(json.dumps([Run.id, type(failure).__name__, str(failure)]))
            if instead and isinstance(failure, SourceFailed):
                say(f"{failure}; {instead}")
            raise
        note.unlink(missing_ok=True)
