"""The `kubeplace` command. It imports only the command that was asked for."""

import argparse
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn, override
lazy from importlib.metadata import version

from kubeplace.helpers.errors import BadInput, EnvironmentFault, Unavailable
from kubeplace.runner.output import Output
from kubeplace.runner.status import Status

COMMANDS = frozendict(
    run="run the suites; takes pytest's arguments",
    explain="show where your pods land and why, or what a drain or a lost node does",
    snapshot="save what `explain` needs of a live cluster to one file",
    fetch="put every binary in a directory, for --bin-dir on a machine with no network",
    prove="break each behaviour on purpose, and show that its cases fail",
    clean="remove what dead runs left in a cluster",
    diff="show what changed between two reports",
    page="make one HTML page of saved reports, side by side",
    job="print a Job, or a Sonobuoy plugin, that runs the suites inside a cluster",
    rbac="print the least permissions that kubeplace needs in an existing cluster",
)


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument as pytest does: one line, and status 4."""

    @override
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see `{self.prog} --help`)")


def parser_for(command: str) -> Parser:
    return Parser(prog=f"kubeplace {command}", description=COMMANDS[command], allow_abbrev=False)


def main(arguments: Sequence[str] | None = None) -> int:
    # A cluster's dump is millions of containers with no cycle. At the default, a third of the time to read
    # one goes on looking for cycles.
    gc.set_threshold(200_000)
    return status_of(_dispatch, list(sys.argv[1:] if arguments is None else arguments))


def status_of(command: Callable[[list[str]], int], arguments: list[str]) -> int:
    """Run a command. Bad input or a broken environment is one line and a status, with no traceback."""
    Output.install()
    try:
        status = command(arguments)
        sys.stdout.flush()
    except (BadInput, EnvironmentFault, Unavailable) as error:
        print(f"kubeplace: {error}", file=sys.stderr)
        return Status.BAD_INPUT if isinstance(error, BadInput) else Status.ENVIRONMENT_FAILED
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    if complaint := Output.complaint():
        print(f"kubeplace: {complaint}", file=sys.stderr)
        return status or Status.ENVIRONMENT_FAILED
    return status


def _dispatch(arguments: list[str]) -> int:
    return int(import_module(f"kubeplace.runner.commands.{_choose(arguments[:1])}").main(arguments[1:]))


def _choose(first: Sequence[str]) -> str:
    parser = Parser(
        prog="kubeplace", description="Checks where Kubernetes workloads land, against the real programs."
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show kubeplace's version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return str(parser.parse_args(first).command)


class _ShowVersion(argparse.Action):
    @override
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"kubeplace {version('kubeplace')}")
        parser.exit()
