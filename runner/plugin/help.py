"""`kubeplace run --help`: kubeplace's own options, without the hundreds of pytest's."""

import shutil
import textwrap
from collections.abc import Iterator

import pytest

from kubeplace.runner.plugin.internals import options_of
from kubeplace.suites.markers import OTHERS, SUBJECTS

_OPENING = """\
usage: kubeplace run [CASE|FILE|DIRECTORY ...] [OPTION ...]

examples:
  kubeplace run                                    all that needs no real node
  kubeplace run -m node_affinity --report-dir=out  one subject, with reports
  kubeplace run --kubernetes-version=1.37 --scheduler-config=scheduler.yaml
  kubeplace run --target=kind -n2                  adds real kubelets
  kubeplace run --target=existing --kube-context=aks -m windows
  kubeplace run my-scenarios/                      your own cases
"""
_SELECTING = (
    ("-m EXPRESSION", "by marker, as in 'core and not windows'"),
    ("-k EXPRESSION", "by words in the name"),
    ("-n N", "in N processes"),
    ("--help-pytest", "list all of pytest's options, which work too"),
)
# These are pytest-kind's, whose own words say nothing of targets.
_OF_THE_CLUSTER = (
    ("--kubeconfig FILE", "for --target existing"),
    ("--cluster-name NAME", "use this kind cluster, or create it"),
    ("--keep-cluster", "keep the kind cluster for the next run"),
    ("--kind-image IMAGE", "kind's node image"),
    ("--kind-bin FILE", "your own kind"),
)
_INDENT = 30


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    parser.addoption("--help-kubeplace", action="store_true", help="list only kubeplace's options")
    pluginmanager.register(_Help(parser))


class _Help:
    def __init__(self, parser: pytest.Parser) -> None:
        self._parser = parser

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> int | None:
        if not config.option.help_kubeplace:
            return None
        print(_OPENING, *self._lines(max(shutil.get_terminal_size().columns, 80)), sep="\n")
        return 0

    def _lines(self, width: int) -> Iterator[str]:
        # The other markers take arguments, and select nothing that a user would want.
        for title, names in (("subjects", SUBJECTS), ("other markers", [n for n in OTHERS if "(" not in n])):
            yield from textwrap.wrap(f"{title}: {', '.join(names)}", width, subsequent_indent="  ")
        yield "\noptions:"
        for usage, meaning in (*_SELECTING, *options_of(self._parser, "kubeplace"), *_OF_THE_CLUSTER):
            opening = f"  {usage}  ".ljust(_INDENT)
            yield from textwrap.wrap(meaning, width, initial_indent=opening, subsequent_indent=" " * _INDENT)
