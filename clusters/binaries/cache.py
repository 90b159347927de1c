"""The per-user cache. An entry appears whole or not at all, however many runs want it at once."""

import json
import os
import shutil
import stat
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path
lazy from filelock import FileLock, Timeout

from kubeplace.helpers.errors import EnvironmentFault

_SILENT_WAIT_SECONDS = 2
_CONTENTS = ".contents.json"


class Damaged(EnvironmentFault):
    """What arrived is not what its checksum says. No other source is tried, and no case skips over it."""


def cache_dir() -> Path:
    return Path(os.environ.get("KUBEPLACE_CACHE") or user_cache_path("kubeplace")).absolute()


@cache
def pins(section: str) -> dict[str, str]:
    """What may enter the cache from one source, each with its checksum."""
    return dict(tomllib.loads(Path(__file__).with_name("pins.toml").read_text())[section])


def entry(name: str) -> Path:
    return cache_dir() / "programs" / name


def is_cached(name: str) -> bool:
    """Whether the entry is there, with no file missing or cut short since it was filled."""
    try:
        recorded = json.loads((entry(name) / _CONTENTS).read_text())
        return all(_summary(entry(name) / file) == summary for file, summary in recorded.items())
    except OSError, ValueError:
        return False


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The directory of that name. If there is no whole one, `fill` is given an empty one to complete."""
    directory = entry(name)
    if is_cached(name):
        return directory
    partial = entry(f"{name}.partial")
    with locked(name, getting=name):
        if not is_cached(name):
            shutil.rmtree(partial, ignore_errors=True)  # left by a run that was killed
            partial.mkdir()
            try:
                fill(partial)
                files = [path for path in partial.rglob("*") if path.is_file()]
                contents = {str(path.relative_to(partial)): _summary(path) for path in files}
                (partial / _CONTENTS).write_text(json.dumps(contents))
                shutil.rmtree(directory, ignore_errors=True)
                partial.rename(directory)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return directory


@contextmanager
def locked(name: str, getting: str | None = None) -> Iterator[None]:
    """Keep out whoever else asks for this name. If they wait long, they say what we are `getting`."""
    try:
        lock = FileLock(entry(f"{name}.lock"))
        try:
            held = lock.acquire(timeout=_SILENT_WAIT_SECONDS)
        except Timeout:
            if getting:
                say(f"waiting for another process that is getting {getting}")
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise EnvironmentFault(f"cannot write to the cache ({error}); KUBEPLACE_CACHE moves it") from None


def say(progress: str) -> None:
    sys.stderr.write(f"{progress}\n")  # in one piece, since threads share the stream
    sys.stderr.flush()


def _summary(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size}{' executable' if status.st_mode & stat.S_IXUSR else ''}"
