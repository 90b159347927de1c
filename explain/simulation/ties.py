"""The choices that Kubernetes leaves to chance, made in a way that can be repeated."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple


class Step(NamedTuple):
    """A pod gets its node, or a volume its zone."""

    name: str
    subject: str
    """Equal for pods that could trade places with no other effect."""
    options: Sequence[str]
    chosen: str
    feasible: int = 0


class Ties:
    """Breaks the first ties as `script` says, and the rest by name."""

    def __init__(self, script: Sequence[str] = ()) -> None:
        self._script = deque(script)
        self.steps: list[Step] = []

    def choose(self, options: Sequence[str]) -> str:
        wanted = self._script.popleft() if len(options) > 1 and self._script else None
        return wanted if wanted in options else options[0]  # type: ignore[return-value]
