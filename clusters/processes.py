"""Child processes and private files that cannot outlive this process, even if it is killed outright."""

import logging
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubeplace.helpers.errors import ClusterDown

_log = logging.getLogger(__name__)
# Leads the children's process group, and wakes when our end of its input closes, for whatever reason.
# The hang-up stops the writers before their directory goes; the kill ends any that ignored it.
_JANITOR = 'trap "" HUP INT TERM; read -r _; kill -HUP 0; rm -rf -- "$0" || rm -rf -- "$0"; kill -KILL 0'
_COMPLAINT = re.compile(r"^(?:Error|error|panic|fatal|F\d{4} )|command failed|\bC \|")
_KLOG_PREFIX = re.compile(r"^[IWEF]\d{4} [\d:.]+ +\d+ [^\]]+\] ")


@dataclass(frozen=True)
class Process:
    name: str
    child: subprocess.Popen[bytes]
    log: Path

    def last_error_line(self) -> str:
        """The log line most likely to say why the process stopped."""
        lines = [line for line in self.log_tail().splitlines() if line.strip()]
        complaints = [line for line in lines if _COMPLAINT.search(line)]
        return _KLOG_PREFIX.sub("", (complaints or lines or ["it printed nothing"])[-1])

    def ending(self) -> str:
        """How a process that has ended did so."""
        status = self.child.returncode
        if status < 0:
            return f"{self.name} was killed by signal {-status}"
        return f"{self.name} exited with status {status}: {self.last_error_line()}"

    def log_tail(self, size: int = 65536) -> str:
        with self.log.open("rb") as stream:
            stream.seek(max(0, self.log.stat().st_size - size))
            return stream.read().decode(errors="replace")

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(seconds)
        return self.child.returncode is not None

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


class ProcessGroup:
    """A directory that only this user can enter, and the processes that work in it.

    They are outside the terminal's process group, so Ctrl-C leaves them up for the clean-up.
    """

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="kubeplace-"))
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.services: dict[str, Process] = {}
        self._ports: list[socket.socket] = []
        self._starting = threading.Lock()
        self._closed = False

    def spawn(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        """Start a process whose end is the caller's business. Its output goes to `<name>.log`."""
        log = self.directory / f"{name}.log"
        with self._starting:
            if self._closed:
                raise ClusterDown(f"{name} was not started: the run is ending")
            try:
                with log.open("ab") as output:
                    child = subprocess.Popen(
                        command,
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        cwd=self.directory,
                        env=env,
                        process_group=self._janitor.pid,
                    )
            except OSError as error:
                raise ClusterDown(f"{name} would not start: {error}") from None
        _log.debug("started %s as process %d, with its output in %s", name, child.pid, log)
        return Process(name, child, log)

    def serve(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str] = frozendict()
    ) -> Process:
        """Start a process that must keep running. It inherits no proxy or `ETCD_*` variable."""
        # Collecting garbage less often shortens the start-up.
        self.services[name] = self.spawn(name, command, {"GOGC": "400", **env})
        return self.services[name]

    def stop(self, name: str) -> None:
        """End a service, if it runs, and remove its log."""
        if process := self.services.pop(name, None):
            process.kill()
            process.log.unlink()

    def end_with(self, vital: Process) -> None:
        """Kill the other services when this one ends. A request to one of them would wait for it."""

        def follow() -> None:
            vital.child.wait()
            for process in list(self.services.values()):
                process.child.kill()

        threading.Thread(target=follow, name=f"follower of {vital.name}", daemon=True).start()

    def capture(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command to its end in the current directory, keeping its output out of any file."""
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=env,
            timeout=timeout,
            process_group=self._janitor.pid,
        )

    def check(self) -> None:
        """Raise if a service has ended."""
        for process in list(self.services.values()):
            if process.child.poll() is not None:
                raise ClusterDown(process.ending())

    def port(self) -> int:
        """A loopback port that nothing else will be given while the group lives."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port: int = holder.getsockname()[1]
        # Only Linux lets a server listen on a port that is bound here but not listening.
        if sys.platform == "linux":
            self._ports.append(holder)
        else:
            holder.close()
        return port

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.touch(0o600)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_new(self, suffix: str, content: str | bytes) -> Path:
        """As `write`, under a name that no other file has."""
        return self.write(f"{secrets.token_hex(8)}.{suffix}", content)

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for process in self.services.values():
            process.child.kill()
        self._janitor.communicate()
        for process in self.services.values():
            process.child.wait()
        for holder in self._ports:
            holder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
