"""The per-user cache. An entry appears whole or not at all, however many runs want it at once."""

import os
import shutil
import sys
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path
lazy from filelock import FileLock, Timeout

from kubeplace.helpers.errors import EnvironmentFault

_SILENT_WAIT_SECONDS = 2


def cache_dir() -> Path:
    return Path(os.environ.get("KUBEPLACE_CACHE") or user_cache_path("kubeplace")).absolute()


@cache
def pins(section: str) -> dict[str, str]:
    """What may enter the cache from one source, each with its checksum."""
    return dict(tomllib.loads(Path(__file__).with_name("packages.toml").read_text())[section])


def entry(name: str) -> Path:
    return cache_dir() / "programs" / name


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder of that name. If there is none, `fill` is given an empty one to complete."""
    folder = entry(name)
    if folder.is_dir():
        return folder
    partial = folder.with_name(f"{name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(f"{name}.lock"))
        try:
            held = lock.acquire(timeout=_SILENT_WAIT_SECONDS)
        except Timeout:
            print(f"waiting for another process that is getting {name}", file=sys.stderr, flush=True)
            held = lock.acquire()
        with held:
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)  # left by a run that was killed
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise EnvironmentFault(f"cannot write to the cache ({error}); KUBEPLACE_CACHE moves it") from None
    return folder
