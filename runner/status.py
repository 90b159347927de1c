"""The exit status of every command."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    WRONG_BEHAVIOUR = 1
    INTERRUPTED = 2
    ENVIRONMENT_FAILED = 3
    BAD_INPUT = 4
    NOTHING_RAN = 5
