"""Downloads into the cache, from a simulated mirror on loopback."""

import hashlib
import io
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kubeplace.clusters.binaries import conda
from kubeplace.clusters.binaries.attempts import Run
from kubeplace.clusters.binaries.cache import entry
from kubeplace.helpers.errors import EnvironmentFault

from relay import QuietHandler, serving


def archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as tar:
        member = tarfile.TarInfo("bin/tool")
        member.size, member.mode = 5, 0o755
        tar.addfile(member, io.BytesIO(b"hello"))
    return buffer.getvalue()


ARCHIVE = archive()
PACKAGE = conda.Package("tool-1.2.3-h0_0.tar.bz2", hashlib.sha256(ARCHIVE).hexdigest())


@pytest.fixture
def answers(monkeypatch, tmp_path):
    """What the mirror sends for each request in turn: a status, a body, and the length that it claims."""
    queued = []

    class Mirror(QuietHandler):
        def do_GET(self):
            status, body, length = queued.pop(0)
            self.answer(status, body, Content_Length=length)

    with serving(Mirror) as url:
        monkeypatch.setenv("KUBEPLACE_CONDA_MIRROR", url)
        monkeypatch.setenv("KUBEPLACE_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield queued


WHOLE = (200, ARCHIVE, len(ARCHIVE))


def test_concurrent_runs_download_once(answers):
    answers.append(WHOLE)
    with ThreadPoolExecutor(6) as pool:
        tools = list(pool.map(lambda _: (PACKAGE.directory() / "bin/tool").read_text(), range(6)))
    assert tools == ["hello"] * 6


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ((200, ARCHIVE[:40], len(ARCHIVE)), "not the pinned"),
        ((200, ARCHIVE + b"!", len(ARCHIVE) + 1), "not the pinned"),
        ((404, b"", 0), "cannot download .* 404"),
    ],
    ids=["cut short", "altered", "missing"],
)
def test_a_bad_download_leaves_nothing_that_spoils_the_next(answers, monkeypatch, bad, complaint):
    answers += [bad, WHOLE]
    with pytest.raises(EnvironmentFault, match=complaint):
        PACKAGE.directory()
    monkeypatch.setattr(Run, "id", "the-next")
    assert (PACKAGE.directory() / "bin/tool").read_text() == "hello"


def test_what_a_killed_download_left_is_not_trusted(answers):
    (entry("tool-1.2.3.partial") / "bin").mkdir(parents=True)
    (entry("tool-1.2.3.partial") / "bin/stale").touch()
    answers.append(WHOLE)
    assert [path.name for path in (PACKAGE.directory() / "bin").iterdir()] == ["tool"]


@pytest.mark.parametrize(
    "spoil",
    [Path.unlink, lambda tool: tool.write_text("he"), lambda tool: tool.chmod(0o644)],
    ids=["missing", "cut-short", "not-executable"],
)
def test_a_binary_that_was_spoilt_in_the_cache_is_fetched_again(answers, spoil):
    answers += [WHOLE, WHOLE]
    spoil(PACKAGE.directory() / "bin/tool")
    assert (PACKAGE.directory() / "bin/tool").read_text() == "hello"
    assert answers == []
