"""`kubeplace prove`: break each behaviour on purpose, and require its cases to fail."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.text import aligned
from kubeplace.runner.cli import parser_for
from kubeplace.runner.options import add_binary_options
from kubeplace.runner.prove.catalogue import MUTATIONS
from kubeplace.runner.prove.mutation import Mutation
from kubeplace.runner.prove.trials import Proof, Results, Trials, all_of, any_of, having
from kubeplace.runner.reports.model import Verdict
from kubeplace.runner.status import Status

_OWN_OPTIONS = ("quick", "only", "k", "jobs", "list")


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    chosen = _chosen(options)
    if options.list:
        print(aligned([[mutation.name, mutation.summary] for mutation in chosen]))
        return 0
    # With some mutations left out, a case that none of the rest can fail says nothing.
    partial = bool(options.quick or options.only)
    passed_on = [
        f"--{name.replace('_', '-')}={value}"
        for name, value in vars(options).items()
        if name not in _OWN_OPTIONS and value is not None
    ]
    with ExitStack() as cleanup:
        # Two kind clusters at once would starve the CPU cases.
        pool = ThreadPoolExecutor(options.jobs if options.target == "local" else 1)
        cleanup.callback(pool.shutdown, cancel_futures=True)
        trials = Trials(cleanup.enter_context(ProcessGroup()), passed_on)
        wanted = any_of(chosen) if partial else None
        print("running the cases with nothing broken", flush=True)
        baseline = trials.run(all_of(wanted, options.k))
        if status := _refuse(baseline):
            return status
        mutated: dict[str, Results] = {}
        proof = Proof(baseline, mutated)
        chosen = [mutation for mutation in chosen if _is_worth_a_run(mutation, proof, options.k)]
        runs = [pool.submit(trials.run, all_of(mutation.cases, options.k), mutation) for mutation in chosen]
        for mutation, run in zip(chosen, runs, strict=True):
            mutated[mutation.name] = run.result()
            print(_account(proof, mutation), flush=True)
    return _conclude(proof, partial=partial)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = parser_for("prove")
    add = parser.add_argument
    add(
        "--target",
        choices=["local", "kind"],
        default="local",
        help="kind proves the cases that need a kubelet",
    )
    some = parser.add_mutually_exclusive_group()
    some.add_argument("--quick", action="store_true", help="try only a few mutations")
    some.add_argument("--only", metavar="NAME[,NAME]", help="try these mutations")
    add("--list", action="store_true", help="name the mutations, and try none")
    add("-k", metavar="EXPRESSION", help="prove only the cases that pytest's -k selects")
    add("--jobs", metavar="N", type=int, default=min(os.cpu_count() or 1, 4), help="mutations to try at once")
    add_binary_options(add)
    for name in ("--feature-gates", "--timeout-scale", "--kind-image", "--kind-bin", "--linux-image"):
        add(name, metavar="VALUE", help="as for `kubeplace run`")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        raise BadInput(f"--jobs takes a number above 0, not {options.jobs}")
    return options


def _chosen(options: argparse.Namespace) -> list[Mutation]:
    known = {name: mutation for name, mutation in MUTATIONS.items() if mutation.target == options.target}
    if options.only is None:
        if options.quick and options.target != "local":
            raise BadInput("--quick is for --target local")
        return [mutation for mutation in known.values() if mutation.quick or not options.quick]
    names = dict.fromkeys(options.only.split(","))
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"--target {options.target} has no mutation called {unknown[0]!r} (see --list)")
    return [known[name] for name in names]


def _is_worth_a_run(mutation: Mutation, proof: Proof, keywords: str | None) -> bool:
    """Not if its cases all skip on this release. One that has no case at all must be seen to survive."""
    selected = proof.selected_by(mutation.name)
    return not selected.isdisjoint(proof.runnable) or not (keywords or selected)


def _refuse(baseline: Results) -> int:
    """A failure under a mutation proves nothing if there are failures without it."""
    for case in (unsound := having(baseline, Verdict.FAILED, Verdict.ERROR)):
        print(f"{baseline[case].verdict}: {case}: {baseline[case].message}")
    if unsound:
        print("not proved: the cases must pass with nothing broken")
        return Status.WRONG_BEHAVIOUR if having(baseline, Verdict.FAILED) else Status.ENVIRONMENT_FAILED
    if not Proof(baseline, {}).runnable:
        print("not proved: no selected case can run on this target")
        return Status.NOTHING_RAN
    return 0


def _account(proof: Proof, mutation: Mutation) -> str:
    results, caught = proof.mutated[mutation.name], len(proof.catchers(mutation.name))
    tried = len(results) - len(having(results, Verdict.SKIPPED))
    outcome = "caught" if caught else "SURVIVED"
    line = f"{outcome}: {mutation.name} ({mutation.summary}): {caught} of {tried} cases failed"
    excuses = having(results, Verdict.ERROR) or ([] if tried else having(results, Verdict.SKIPPED))
    return f"{line}; {len(excuses)} gave no verdict: {results[excuses[0]].message}" if excuses else line


def _conclude(proof: Proof, *, partial: bool) -> int:
    print()
    for case, result in proof.baseline.items():
        if result.verdict is Verdict.SKIPPED:
            print(f"{case}: not proved, as it cannot run here: {result.message}")
        elif caught := proof.caught_by(case):
            print(f"{case}: caught {', '.join(caught)}")
        elif not partial:
            print(f"{case}: NOTHING MADE IT FAIL")
    tried, sound = len(proof.mutated), len(proof.runnable)
    print(
        f"\n{tried - len(proof.survivors)} of {tried} mutations caught; "
        f"{sound - len(proof.unproved)} of {sound} cases shown to fail; "
        f"{len(proof.baseline) - sound} could not run"
    )
    if proof.survivors:
        print(f"not proved: nothing caught {', '.join(proof.survivors)}")
    elif proof.unproved and not partial:
        print("not proved: some cases never failed")
    else:
        return 0
    return Status.WRONG_BEHAVIOUR
