"""Runs that stay mid-case, keeping real programs busy, until something stops them."""

from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.waiting import eventually

_START = Deadline("test", 600)
_TEMPLATE = """
from itertools import count
from pathlib import Path

from kubeplace.helpers.budgets import budget, create_counted
from kubeplace.helpers.objects import node, pod
from kubeplace.helpers.karmada.policies import PP

def place(sandbox, turn):
    if not turn:
        sandbox.nodes(node())
    assert sandbox.admitting(pod())

def guard(sandbox, turn):
    create_counted(sandbox, budget(f"budget-{{turn}}", {{"no": "pod"}}, keep=0), healthy=0)

def propagate(karmada, turn):
    with karmada.another() as fresh:
        fresh.held_by(PP)

def test_endless({fixture}):
    for turn in count():
        {work}({fixture}, turn)
        Path("under-way").touch()

def test_next({fixture}):
    {work}({fixture}, 0)
"""


def under_way(kubeplace, *arguments, work="place"):
    """The run's process, once its first case has done the `work` once."""
    cases = _TEMPLATE.format(work=work, fixture="karmada" if work == "propagate" else "sandbox")
    process = kubeplace.start_run(kubeplace.write("test_endless.py", cases), *arguments)

    def has_begun():
        if process.poll() is not None:
            raise RuntimeError(kubeplace.finish(process).output)
        return (kubeplace.cwd / "under-way").exists()

    eventually(has_begun, what="the case to be under way", within=_START)
    return process
