"""Karmada's options, bringing it up only for its cases, and the `karmada` fixture."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property

import pytest
import yaml

from kubeplace.clusters.binaries.catalogue import KARMADA
from kubeplace.clusters.karmada.existing import ExistingKarmada
from kubeplace.clusters.karmada.local import KARMADA_BINARIES, LocalKarmada
from kubeplace.helpers.errors import BadInput, ClusterDown, EnvironmentFault, Unavailable
from kubeplace.helpers.karmada.deployment import RACE_RATE, Karmada
from kubeplace.helpers.karmada.federation import Federation
from kubeplace.helpers.karmada.members import Members
from kubeplace.helpers.karmada.placement import Placement
from kubeplace.helpers.record import CaseRecord
from kubeplace.runner.options import parse_gates
from kubeplace.runner.plugin.binaries import binaries_of_run, obtain
from kubeplace.runner.plugin.internals import is_worker, uncaptured
from kubeplace.runner.plugin.items import uses
from kubeplace.runner.plugin.lifecycle import LIFECYCLE, is_dry

__tracebackhide__ = True


class ControlPlane:
    """The Karmada that this process's cases use."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._options = config, config.option
        self.cleanup = ExitStack()
        given = self._options.karmada_feature_gates
        self._gates = parse_gates("--karmada-feature-gates", *([] if given is None else [given]))
        self._existing: ExistingKarmada | None = None
        for name in ("karmada_feature_gates", "karmada_version"):
            if getattr(self._options, name) is not None and self._options.target == "existing":
                raise BadInput(
                    f"--{name.replace('_', '-')} is for the Karmada that --target local or kind starts"
                )
        if self._options.karmada_context is not None or self._options.karmada_members is not None:
            self._existing = self._named()

    def start_early(self) -> None:
        """Boot while other cases run, if that is sure to be wanted and keeps none of them waiting."""
        binaries = binaries_of_run(self._config)
        if self._options.target == "local" and not is_worker(self._config):
            with suppress(BadInput, EnvironmentFault):  # the first case meets it again, and reports it
                if all(map(binaries.is_cached, KARMADA_BINARIES)) and binaries.has_crds(KARMADA):
                    _ = self._local

    def connect(self) -> Federation:
        if self._existing:
            federation = self._existing.connect(self.cleanup)
        elif self._options.target == "existing":
            raise Unavailable("needs a Karmada: name yours with --karmada-context and --karmada-members")
        else:
            federation = self._local.connect()
        federation.watch(self.cleanup)
        return federation

    @cached_property
    def _local(self) -> LocalKarmada:
        binaries = obtain(self._config, KARMADA_BINARIES, crds=True)
        lifecycle = self._config.stash[LIFECYCLE]
        with uncaptured(self._config):
            lifecycle.prepare()
            members = lifecycle.target.members()
        return LocalKarmada(binaries, self.cleanup, self._gates, members or ())

    def _named(self) -> ExistingKarmada:
        if self._options.target != "existing":
            raise BadInput(
                "--karmada-context and --karmada-members are for --target existing, "
                f"and this run's target is {self._options.target}"
            )
        members = (self._options.karmada_members or "").split(",")
        if not self._options.karmada_context:
            raise BadInput("--karmada-members needs --karmada-context, the context of Karmada's API server")
        if len(members) != 2 or not all(members) or len({self._options.karmada_context, *members}) != 3:
            raise BadInput("--karmada-members takes the contexts of two different members, as A,B")
        kubeconfig = binaries_of_run(self._config).settings.kubeconfig
        return ExistingKarmada(kubeconfig, self._options.karmada_context, members)


_CONTROL_PLANE = pytest.StashKey[ControlPlane]()
_STARTS_IT = pytest.StashKey[bool]()
# Enough for it to boot meanwhile. Even when idle, it takes CPU from other cases.
_CASES_AHEAD = 25


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("kubeplace").addoption
    add("--karmada-context", metavar="NAME", help="the kubeconfig context of an existing Karmada")
    add("--karmada-members", metavar="A,B", help="the contexts of two of its members")
    add("--karmada-feature-gates", metavar="NAME=BOOL[,...]", help="for the local karmada-controller-manager")
    add("--karmada-race", metavar="TRIES", type=int, help="also measure how often Karmada loses a preemption")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.help:
        return
    try:
        if config.option.karmada_race is not None and config.option.karmada_race < 1:
            raise BadInput("--karmada-race takes a number of tries above 0")
        config.stash[_CONTROL_PLANE] = ControlPlane(config)
    except BadInput as error:
        raise pytest.UsageError(str(error)) from None
    config.add_cleanup(config.stash[_CONTROL_PLANE].cleanup.close)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # Left out, not skipped: `--require karmada` must not demand a probe that nobody asked for.
    if config.option.karmada_race is None and (
        probes := [item for item in items if uses(item, "race_tries")]
    ):
        items[:] = [item for item in items if item not in probes]
        config.hook.pytest_deselected(items=probes)


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    ours = (index for index, item in enumerate(session.items) if uses(item, "federation"))
    if not is_dry(session.config) and (first := next(ours, None)) is not None:
        session.items[max(first - _CASES_AHEAD, 0)].stash[_STARTS_IT] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if _STARTS_IT in item.stash:
        item.config.stash[_CONTROL_PLANE].start_early()
    return (yield)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for reports in terminalreporter.stats.values():
        for report in reports:
            if getattr(report, "when", None) == "call" and (
                rate := dict(report.user_properties).get(RACE_RATE)
            ):
                terminalreporter.write_line(f"{RACE_RATE}: {rate}")


@pytest.fixture(scope="session")
def federation(pytestconfig: pytest.Config) -> Iterator[Federation]:
    """A running Karmada with two members. If it would not come up, there is no second attempt."""
    plane = pytestconfig.stash[_CONTROL_PLANE]
    with plane.cleanup:
        try:
            connected = plane.connect()
        except ClusterDown as down:
            raise EnvironmentFault(f"Karmada is not available: {down}") from None
        yield connected


@pytest.fixture
def karmada(case_record: CaseRecord, federation: Federation) -> Iterator[Karmada]:
    """The case's own Deployment and policies, removed afterwards, pass or fail."""
    with ExitStack() as cleanup:
        yield _recorded(Karmada(federation, case_record, cleanup))


@pytest.fixture
def placement(case_record: CaseRecord, federation: Federation) -> Iterator[Placement]:
    """The same, for a case about which members get it, and how many replicas."""
    with ExitStack() as cleanup:
        yield _recorded(Placement(federation, case_record, cleanup))


@pytest.fixture
def members(case_record: CaseRecord, federation: Federation) -> Iterator[Members]:
    """Three members that the case may change. Skips on somebody's own Karmada."""
    with ExitStack() as cleanup:
        yield Members(federation, cleanup)


def _recorded[Case: Karmada](case: Case) -> Case:
    record, federation = case.record, case.federation
    record.versions |= federation.versions
    record.guards.append(federation.api.check)
    record.checks.append(federation.check)
    record.figures["steps"] = case.steps
    record.diagnostics += [
        federation.logs,
        lambda: {
            f"{place}.yaml": yaml.safe_dump_all(filter(None, found))
            for place, found in case.objects().items()
        },
    ]
    return case


@pytest.fixture
def race_tries(request: pytest.FixtureRequest) -> int:
    """How often the race probe tries. A case that uses this is selected only by --karmada-race."""
    return int(request.config.option.karmada_race)
