"""Marks that tie a case to upstream: to a conformance test, or to a defect of some releases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from kubeplace.helpers.errors import KnownDefect, Unavailable, WrongBehaviour
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import BACK_OFF, KNOWN_DEFECT, RETRY, Deadline


def conformance_marks(file: str, title: str) -> list[pytest.MarkDecorator]:
    """For the row of a table that covers the sig-scheduling conformance test of that title."""
    source = f"kubernetes/kubernetes: test/e2e/scheduling/{file}, {title}"
    return [pytest.mark.conformance, pytest.mark.upstream(source)]


def conformance[Case: Callable[..., None]](file: str, title: str) -> Callable[[Case], Case]:
    """The same for a whole case."""
    covers, upstream = conformance_marks(file, title)
    return lambda case: covers(upstream(case))


@dataclass(frozen=True)
class Defect:
    """A wrong answer that some releases give. On any other, the same answer is a plain failure."""

    summary: str
    releases: str
    """Spans such as `1.29.0-1.29.4`, with spaces between. One that ends in X.Y takes in all its patches."""

    def affects(self, release: Release) -> bool:
        return any(_spans(span, release) for span in self.releases.split())

    def expect(self, request: pytest.FixtureRequest, release: Release) -> bool:
        """Whether the release is known to have the defect. If so, the case may raise KnownDefect."""
        if affected := self.affects(release):
            request.applymarker(pytest.mark.xfail(strict=False, raises=KnownDefect, reason=self.summary))
        return affected

    def check(self, request: pytest.FixtureRequest, sandbox: Sandbox, *, seen: bool) -> None:
        """End the case as a known defect if its symptom was `seen`, on a release that is known to have it."""
        if seen and self.expect(request, sandbox.cluster.release):
            raise KnownDefect(self.summary)

    def skip_if_hidden(self, sandbox: Sandbox) -> None:
        """For a missed retry, which any other event in the cluster may make good."""
        if self.affects(sandbox.cluster.release) and sandbox.cluster.shared:
            raise Unavailable(
                f"needs --target local: changes to other pods or nodes hide that {self.summary}"
            )

    @contextmanager
    def as_a_timeout(
        self,
        request: pytest.FixtureRequest,
        sandbox: Sandbox,
        usual: Deadline,
        short: Deadline | None = None,
    ) -> Iterator[Deadline]:
        """For a defect by which something never happens. Where it is expected, the wait is short."""
        short = short or (KNOWN_DEFECT if sandbox.cluster.release >= Release(1, 33) else BACK_OFF)
        try:
            yield short if self.affects(sandbox.cluster.release) else usual
        except WrongBehaviour:
            self.check(request, sandbox, seen=True)
            raise

    def wait_until_bound(self, request: pytest.FixtureRequest, sandbox: Sandbox, pod: str) -> Decision:
        """For a defect that leaves the pod pending."""
        with self.as_a_timeout(request, sandbox, RETRY) as deadline:
            return sandbox.wait_until_bound(pod, deadline)


def _spans(span: str, release: Release) -> bool:
    first, last = span.split("-")
    return Release.parse(first) <= release <= Release.parse(last) or release.minor_name == last


UNCOUNTED_SIDECARS = Defect("NodeResourcesFit's score leaves out the sidecars of running pods", "1.29-1.31")
