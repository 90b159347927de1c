"""Which nodes a kube-scheduler knows, read from its whole log at `--vmodule=node_tree=2`.

It writes these lines while it holds its cache's lock, so any pod that comes later meets the change.
"""

from collections.abc import Callable, Iterable, Set

from kubeplace.helpers.scheduler.messages import LOG_NODE_CHANGE
from kubeplace.helpers.util.deadlines import NODE_IN_LOG
from kubeplace.helpers.waiting import eventually


class KnownNodes:
    """`read` returns the whole lines that are new since it was last called."""

    def __init__(self, read: Callable[[], Iterable[str]]) -> None:
        self._read = read
        self._nodes: set[str] = set()

    def soon_shows(self, names: Set[str]) -> bool:
        """Whether the scheduler knows exactly these nodes. False proves nothing."""
        try:
            eventually(
                self._current, names.__eq__, what="", within=NODE_IN_LOG, every=0.001, blame=TimeoutError
            )
        except TimeoutError:
            return False
        return True

    def _current(self) -> set[str]:
        for line in self._read():
            if change := "NodeTree" in line and LOG_NODE_CHANGE.search(line):
                (self._nodes.add if change[1] == "Added" else self._nodes.discard)(change[2])
        return self._nodes
