"""Checking generated examples against a real cluster, and shrinking one that fails.

Hypothesis is imported only when a search starts, so that other runs do not pay for it.
"""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import hypothesis
lazy from hypothesis.configuration import set_hypothesis_home_dir
lazy from hypothesis.strategies import SearchStrategy

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import BadInput, Unavailable, WrongBehaviour
from kubeplace.helpers.record import CaseRecord, Evidence
from kubeplace.helpers.sandbox import Sandbox

__tracebackhide__ = True

type Example = dict[str, Any]
"""Plain JSON, so that it can be printed and given back."""
type Check = Callable[[Sandbox, Example], None]


class _Abort(BaseException):
    """Carries a fault past Hypothesis, which would take it for a failure and shrink it."""


@dataclass
class Explorer:
    cluster: Cluster
    record: CaseRecord
    examples: int
    seed: int
    scratch: Path
    """Where Hypothesis may keep its files, in place of the current directory."""
    replay: Example | None = None
    shrink: bool = True

    def explore(self, kind: str, strategy: Callable[[], SearchStrategy[Example]], check: Check) -> None:
        """Check each example in a sandbox of its own. `kind` tells this case's examples from others'."""
        self.record.figures |= {"examples": 0, "decisions": 0}
        if self.replay is None:
            self.record.figures["seed"] = self.seed
            self._search(kind, strategy, check)
        elif kind not in self.replay:
            raise Unavailable(f"--only-example has no example of {kind}")
        else:
            try:
                self._try(check, self.replay[kind])
            except (KeyError, TypeError, ValueError) as error:
                raise BadInput(
                    f"--only-example is not an example that a failure printed: {error!r}"
                ) from None

    def _search(self, kind: str, strategy: Callable[[], SearchStrategy[Example]], check: Check) -> None:
        set_hypothesis_home_dir(self.scratch)
        failures: list[tuple[Example, AssertionError]] = []
        phases = [hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if self.shrink else [])]

        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=self.examples,
            phases=phases,
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(strategy())
        def search(example: Example) -> None:
            try:
                self._try(check, example)
            except AssertionError as failure:
                failures.append((example, failure))
                raise
            except Exception as fault:
                raise _Abort from fault

        try:
            search()
        except _Abort as abort:
            raise abort.__cause__ or abort from None
        except AssertionError, hypothesis.errors.Flaky:
            # A difference counts even if it did not show again. The last one seen is the smallest.
            example, failure = failures[-1]
            option = shlex.quote(f"--only-example={json.dumps({kind: example}, separators=(',', ':'))}")
            # Our own kinds of failure carry what is needed to find their cause.
            told = failure if isinstance(failure, WrongBehaviour) else WrongBehaviour()
            told.args = (f"{failure}\nTo run this smallest example alone, add {option}",)
            raise told.with_traceback(None) from None

    def _try(self, check: Check, example: Example) -> None:
        own = CaseRecord()
        try:
            with Sandbox(self.cluster, own) as sandbox:
                try:
                    check(sandbox, example)
                except Exception as error:
                    self.record.decisions[:] = own.decisions
                    own.check_environment(error)
                    raise
                own.check_environment()
        finally:
            self.record.figures["examples"] += 1
            self.record.figures["decisions"] += len(own.decisions)
            if self.record.evidence not in (Evidence.LOGGED, Evidence.INFERRED):
                self.record.evidence = own.evidence
