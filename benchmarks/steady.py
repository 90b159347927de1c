"""Runs the suites again and again, in random order and with every core busy, and counts what went wrong.

Usage: steady.py [--runs N] [--workers 1,2,4] [--at-once N] [-- arguments of `kubeplace run`]
Nothing is rerun. The reports of runs that went wrong are kept.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil


def run_once(seed: int, workers: str, arguments: list[str]) -> Counter[str]:
    directory = Path(tempfile.mkdtemp(prefix=f"steady-{seed}-"))
    temp = directory / "temp"
    temp.mkdir()
    command = [sys.executable, "-m", "kubeplace.runner", "run", "-q", "-p", "shuffle", f"--shuffle={seed}"]
    command += [f"--numprocesses={workers}", f"--report-dir={directory}", *arguments]
    env = os.environ | {"TMPDIR": str(temp), "PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    (directory / "output.txt").write_text(done.stdout + done.stderr)

    report = json.loads((directory / "report.json").read_text())
    counts = Counter(case["verdict"] for case in report["cases"])
    alive = [
        found for found in psutil.process_iter(["cwd"]) if (found.info["cwd"] or "").startswith(str(temp))
    ]
    counts["leftovers"] = len(alive) + len(list(temp.glob("kubeplace-*")))
    counts["bad runs"] = int(bool(done.returncode or counts["leftovers"]))
    lines = [
        f"seed {seed}, -n {workers}: status {done.returncode} in {report['seconds']:.0f} s, {dict(+counts)}"
    ]
    if workers == "0":
        lines += [f"  {line}" for line in done.stdout.splitlines() if line.startswith("after case")]
    if counts["bad runs"]:
        lines.append(f"  see {directory}")
    else:
        shutil.rmtree(directory)
    print(*lines, sep="\n", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", default="1,2,4", help="values of -n, taken in turn")
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side")
    parser.add_argument("--burners", type=int, default=os.cpu_count(), help="processes that only burn CPU")
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    workers = options.workers.split(",")
    # Each ends by itself when this process does.
    burn = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100000))"
    burners = [subprocess.Popen([sys.executable, "-c", burn]) for _ in range(options.burners)]
    seeds = range(options.first_seed, options.first_seed + options.runs)
    with ThreadPoolExecutor(options.at_once) as pool:
        runs = pool.map(lambda seed: run_once(seed, workers[seed % len(workers)], options.arguments), seeds)
        total = sum(runs, Counter())
    for burner in burners:
        burner.kill()
    print(f"{options.runs} runs: {dict(total)}")
    return int(bool(total["bad runs"]))


if __name__ == "__main__":
    sys.exit(main())
