"""kubeplace as users install it, and the direction of its imports."""

import ast
import re
import shutil
import site
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from driving import CHECKOUT, scheduler_config

SOURCE = ("helpers", "clusters", "explain", "runner", "suites")
MAY_IMPORT = {
    "helpers": {"helpers"},
    "clusters": {"clusters", "helpers"},
    "explain": {"explain", "clusters", "helpers"},
    "suites": {"suites", "helpers"},
    "runner": set(SOURCE),
}


def imports_of(directory):
    for path in (CHECKOUT / directory).rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(statement, ast.Import):
                yield from ((path, alias.name) for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                yield from ((path, f"{statement.module}.{alias.name}") for alias in statement.names)


@pytest.mark.parametrize("directory", SOURCE)
def test_imports_run_one_way(directory):
    forbidden = tuple(f"kubeplace.{other}" for other in set(SOURCE) - MAY_IMPORT[directory])
    forbidden += ("pytest.", "_pytest.") if directory in ("helpers", "clusters", "explain") else ()
    assert [(path, name) for path, name in imports_of(directory) if f"{name}.".startswith(forbidden)] == []


def test_no_module_imports_itself_by_any_way():
    modules = {
        ".".join(("kubeplace", *path.relative_to(CHECKOUT).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): path
        for directory in SOURCE
        for path in (CHECKOUT / directory).rglob("*.py")
    }
    graph = TopologicalSorter()
    for directory in SOURCE:
        for path, name in imports_of(directory):
            graph.add(path, *filter(None, [modules.get(name) or modules.get(name.rpartition(".")[0])]))
    assert len(list(graph.static_order())) > 100


def sources_with(pattern):
    paths = (*(CHECKOUT / directory).rglob("*.py") for directory in SOURCE)
    return {str(path.relative_to(CHECKOUT)) for path in paths if re.search(pattern, path.read_text())}


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r'"kubeplace\.test/', "helpers/kube/labels.py"),
        (r'Deadline\("', "helpers/util/deadlines.py"),
        (
            r'nodes are available|"Unschedulable"|"SchedulerError"|scored node',
            "helpers/scheduler/messages.py",
        ),
        (r"workerinput|workeroutput|wasxfail|get_plugin|_pytest\b", "runner/plugin/internals.py"),
    ],
)
def test_each_kind_of_knowledge_has_one_home(pattern, home):
    assert sources_with(pattern) == {home}


def test_reports_are_written_without_pytest():
    assert [path for path, name in imports_of("runner/reports") if name.startswith("pytest")] == []


def test_one_module_uses_pytest_kind():
    assert (
        len(
            {
                path
                for directory in SOURCE
                for path, name in imports_of(directory)
                if name.startswith("pytest_kind")
            }
        )
        == 1
    )


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "kubeplace.runner", "--help"], capture_output=True, text=True
    )
    assert "fetch" in run.stdout
    assert not {line.rpartition(" ")[2] for line in run.stderr.splitlines()} & {
        "pytest",
        "kubernetes",
        "yaml",
        "tenacity",
    }


def test_installed_from_a_git_url_it_holds_every_file_and_runs_anywhere(kubeplace, tmp_path):
    """pip builds a wheel from the repository and installs that."""
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    for directory in SOURCE:
        shutil.copytree(
            CHECKOUT / directory, repository / directory, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, repository)
    shipped = {
        path.relative_to(repository)
        for directory in SOURCE
        for path in (repository / directory).rglob("*")
        if path.is_file()
    }
    for command in (
        "init -q",
        "add .",
        "-c user.name=test -c user.email=test@example.invalid commit -qm test",
    ):
        subprocess.run(["git", *command.split()], cwd=repository, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["--python", venv / "bin/python", "install", "-q", "--no-deps", f"git+{repository.as_uri()}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    # The dependencies are borrowed from this environment, behind the new one's own kubeplace.
    borrowed = [entry for entry in sys.path if entry.endswith("site-packages")] or site.getsitepackages()
    (packages / "dependencies.pth").write_text("\n".join(borrowed))

    assert {path for path in shipped if not (packages / "kubeplace" / path).exists()} == set()
    assert not any((packages / directory).exists() for directory in SOURCE)
    result = kubeplace.run("-m", "core and node_affinity", program=[venv / "bin/kubeplace"])
    assert result.status == 0, result.output
    assert f"rootdir: {packages}/kubeplace" in result.stdout
    assert {case["id"].partition("::")[0] for case in result.report["cases"]} == {
        "suites/scheduler/test_preferred_affinity.py"
    }

    # pytest in a clone runs the clone's suites on the installed plugin, and is as quick to refuse.
    config = kubeplace.write("bad.json", scheduler_config(score={"enabled": [{"name": "Nope"}]}))
    in_clone = {"program": [venv / "bin/python", "-m", "pytest"], "cwd": CHECKOUT}
    assert kubeplace(f"--scheduler-config={config}", **in_clone).status == 4
    assert kubeplace("-k", "nothing_is_called_this", **in_clone).stdout.startswith("kubeplace: local")
