"""The two calls of etcd's gRPC API that `explain` needs: a transaction, and a watch.

etcd's JSON gateway takes several times as long, and no maintained Python client exists. The messages are
few and flat, so they are put together here by the field numbers of etcd's rpc.proto and kv.proto.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

lazy import grpc

from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.util.deadlines import START_UP

MOST_OPERATIONS = 128
"""In one transaction."""
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    # etcd may still be starting.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
)
_MOD_REVISION = 2


class Change(NamedTuple):
    key: str
    value: bytes
    """Empty if the key was deleted."""
    revision: int


def put(key: str, value: bytes) -> bytes:
    return _field(2, _field(1, key.encode()) + _field(2, value))


def delete(key: str) -> bytes:
    return _field(3, _field(1, key.encode()))


def delete_under(directory: str) -> bytes:
    return _field(3, _field(1, f"{directory}/".encode()) + _field(2, f"{directory}0".encode()))


class Etcd:
    """`check` raises if a process has ended, which is a better account of a failed call."""

    def __init__(self, socket: Path, check: Callable[[], None]) -> None:
        self._channel = grpc.insecure_channel(f"unix:{socket}", _OPTIONS)
        self._check = check
        self._txn: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            "/etcdserverpb.KV/Txn"
        )

    def commit(self, operations: Sequence[bytes], unchanged: Mapping[str, int] = frozendict()) -> int | None:
        """The revision after them, or None if a key in `unchanged` was written after its revision there."""
        less_than = _field(1, 2) + _field(2, _MOD_REVISION)
        conditions = (
            _field(1, less_than + _field(3, key.encode()) + _field(6, revision + 1))
            for key, revision in unchanged.items()
        )
        request = b"".join([*conditions, *(_field(2, operation) for operation in operations)])
        self._check()
        try:
            answer = _fields(self._txn(request, timeout=START_UP.seconds))
        except grpc.RpcError as error:
            self._check()
            raise ClusterDown(f"etcd gave no answer: {error.details()}") from None
        return int(_fields(answer[1][0])[3][0]) if answer[2] else None

    def wait_until_serving(self) -> None:
        ready = grpc.channel_ready_future(self._channel)
        for _ in range(int(START_UP.seconds * 10)):
            self._check()
            with suppress(grpc.FutureTimeoutError):
                return ready.result(0.1)
        raise ClusterDown("etcd did not start to serve")

    def watch(self, after: int, changes: SimpleQueue[list[Change]]) -> Callable[[], object]:
        """Put every later change of any key on the queue, in order. Returns what ends the watch."""
        ended = threading.Event()

        def requests() -> Iterator[bytes]:
            yield _field(1, _field(1, b"\0") + _field(2, b"\0") + _field(3, after + 1))
            ended.wait()

        call: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(
            "/etcdserverpb.Watch/Watch"
        )
        stream = call(requests())

        def follow() -> None:
            with suppress(grpc.RpcError):  # whoever waits for a change checks the processes
                for answer in stream:
                    pairs = (_fields(_fields(event)[2][0]) for event in _fields(answer)[11])
                    changes.put(
                        [Change(pair[1][0].decode(), b"".join(pair[5]), pair[3][0]) for pair in pairs]
                    )
            ended.set()

        threading.Thread(target=follow, name="etcd watch", daemon=True).start()
        return stream.cancel

    def close(self) -> None:
        self._channel.close()


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _fields(message: bytes) -> dict[int, list[Any]]:
    """By number. These messages hold only whole numbers and strings of bytes."""
    found, position = defaultdict[int, list[Any]](list), 0

    def varint() -> int:
        nonlocal position
        number = shift = 0
        while True:
            byte, position = message[position], position + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number

    while position < len(message):
        tag, number = varint(), varint()
        if tag & 7 == 2:
            found[tag >> 3].append(message[position : position + number])
            position += number
        else:
            found[tag >> 3].append(number)
    return found
