"""Wall time and peak memory of a command, with every process that it starts."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parent.parent
_SAMPLE_SECONDS = 0.25
# An installed package has its bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: int
    output: str

    @property
    def cases(self) -> int:
        """How many came to a verdict, by pytest's last line."""
        return sum(map(int, re.findall(r"(\d+) (?:passed|xfailed)", self.output.splitlines()[-1])))


def timed(command: Sequence[object], env: Mapping[str, str] | None = None) -> Timing:
    """A command that fails has no time: it ends the benchmark."""
    peak, ended = 0, threading.Event()

    def sample(root: psutil.Process) -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(member.memory_info().rss for member in [root, *root.children(recursive=True)])
                )
            if ended.wait(_SAMPLE_SECONDS if peak > 100 << 20 else 0.03):
                return

    with tempfile.TemporaryFile("w+") as output:
        began = time.monotonic()
        words = list(map(str, command))
        process = subprocess.Popen(
            words, cwd=CHECKOUT, env={**os.environ, **(env or {})}, stdout=output, stderr=output
        )
        threading.Thread(target=sample, args=(psutil.Process(process.pid),)).start()
        status = process.wait()
        seconds = time.monotonic() - began
        ended.set()
        output.seek(0)
        printed = output.read()
    if status:
        raise SystemExit(f"{' '.join(words)} exited with {status}:\n{printed[-3000:]}")
    return Timing(seconds, peak >> 20, printed)
