"""Standard output that may be closed by its reader, or fill a disk, without derailing a command."""

import io
import sys
from collections.abc import Buffer
from typing import ClassVar, override


class Output(io.FileIO):
    failure: ClassVar[OSError | None] = None
    """Why writing failed. From then on nothing is written."""

    @classmethod
    def install(cls) -> None:
        if (old := sys.__stdout__) and old is sys.stdout:
            raw = cls(old.fileno(), "w", closefd=False)
            sys.stdout = io.TextIOWrapper(
                io.BufferedWriter(raw), old.encoding, old.errors, line_buffering=True
            )

    @classmethod
    def complaint(cls) -> str | None:
        """A reader that has seen enough, such as `head`, is no fault."""
        if cls.failure is None or isinstance(cls.failure, BrokenPipeError):
            return None
        return f"cannot write the output: {cls.failure.strerror}"

    @override
    def write(self, data: Buffer, /) -> int:
        if Output.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                Output.failure = error
        return memoryview(data).nbytes
