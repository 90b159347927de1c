"""The manual keeps up with the product."""

import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from kubeplace.helpers.util import deadlines
from kubeplace.runner.cli import COMMANDS

from driving import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [*CHECKOUT.glob("*.md"), *DOCS.glob("*.md")]


def test_the_catalogue_is_current(tmp_path):
    subprocess.run([sys.executable, DOCS / "catalogue.py", tmp_path / "cases.md"], cwd=CHECKOUT, check=True)
    assert (DOCS / "cases.md").read_text() == (tmp_path / "cases.md").read_text(), "run docs/catalogue.py"


def test_every_case_has_a_statement_and_a_subject_and_27_are_core():
    catalogue = (DOCS / "cases.md").read_text()
    assert re.findall(r"`(test_\w+)` \| \d+ \|  \|", catalogue) == []
    assert "## other" not in catalogue
    assert "| `core` | 27 |" in catalogue


@pytest.mark.parametrize("target", ["local", "kind"])
def test_the_nightly_jobs_options_are_accepted(kubeplace, target):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = kubeplace(target, "--collect-only", program=[CHECKOUT / ".github/run-suites"], PATH=path)
    assert result.status == 0, result.stderr


def test_every_option_and_command_is_listed(kubeplace):
    ours = kubeplace("run", "--help-pytest").stdout.partition("\nkubeplace:\n")[2].partition("\n\n")[0]
    names = [
        *re.findall(r"^  (--[\w-]+)", ours, re.MULTILINE),
        *(f"kubeplace {command}" for command in COMMANDS),
    ]
    assert "--target" in names
    assert [name for name in names if f"`{name}`" not in (DOCS / "options.md").read_text()] == []


def test_the_manual_lists_exactly_the_public_api():
    rows = re.findall(
        r"^\| `(kubeplace\.helpers\.\w+)` \|(.*)\|$", (DOCS / "writing-cases.md").read_text(), re.M
    )
    public = [
        f"kubeplace.helpers.{module.name}"
        for module in pkgutil.iter_modules([str(CHECKOUT / "helpers")])
        if not module.ispkg or module.name == "sandbox"
    ]
    assert {name: set(re.findall(r"`(\w+)`", row)) for name, row in rows} == {
        name: set(import_module(name).__all__) for name in public
    }


def test_what_the_manual_and_the_examples_import_is_public():
    texts = "".join(path.read_text() for path in [*PAGES, *(CHECKOUT / "examples").rglob("*.py")])
    imports = re.findall(r"^from (kubeplace\S+) import (.*)", texts, re.MULTILINE)
    assert imports
    for module, names in imports:
        assert set(names.split(", ")) <= set(import_module(module).__all__)


def test_the_manual_lists_every_deadline():
    rows = re.findall(r"^\| ([^|`]+) \| ([\d.]+) \|", (DOCS / "options.md").read_text(), re.MULTILINE)
    known = (value for value in vars(deadlines).values() if isinstance(value, deadlines.Deadline))
    assert dict(rows) == {deadline.name: f"{deadline.unscaled:g}" for deadline in known}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
