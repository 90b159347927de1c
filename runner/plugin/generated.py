"""The options and the fixture of generated cases."""

import argparse
import json
import secrets

import pytest

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.record import CaseRecord
from kubeplace.helpers.sandbox.generated import Example, Explorer


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("kubeplace").addoption
    add(
        "--examples",
        metavar="N",
        type=_count,
        default=4,
        help="examples for each generated case (default: 4)",
    )
    add(
        "--seed",
        metavar="N|random",
        type=_seed,
        default=0,
        help="which examples are generated (default: 0)",
    )
    add("--no-shrink", action="store_true", help="report the first failing example, not the smallest")
    add(
        "--only-example",
        metavar="JSON",
        type=_example,
        help="check only this example, as a failure printed it",
    )


@pytest.fixture
def explorer(request: pytest.FixtureRequest, cluster: Cluster, case_record: CaseRecord) -> Explorer:
    """Checks generated examples, as many and with the seed that the options say."""
    given = request.config.option
    scratch = cache_dir() / "hypothesis"
    return Explorer(
        cluster,
        case_record,
        given.examples,
        given.seed,
        scratch,
        given.only_example,
        not given.no_shrink,
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seed(text: str) -> int:
    if text != "random" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor `random`")
    return secrets.randbits(32) if text == "random" else int(text)


def _example(text: str) -> Example:
    try:
        example = json.loads(text)
    except ValueError:
        example = None
    if not isinstance(example, dict):
        raise argparse.ArgumentTypeError("this is not the JSON object that a generated case printed")
    return example
