"""The ways a case can end other than by passing. Only an AssertionError is a failure."""

__all__ = [
    "BadInput",
    "ClusterDown",
    "EnvironmentFault",
    "KnownDefect",
    "NewerThanRelease",
    "Unavailable",
    "WrongBehaviour",
]


class WrongBehaviour(AssertionError):
    """The component under test did the wrong thing."""


class KnownDefect(WrongBehaviour):
    """Exactly the wrong answer that a release is known to give: for `xfail(raises=KnownDefect)`."""


class EnvironmentFault(Exception):
    """Something other than the behaviour under test went wrong, so there is no verdict."""


class ClusterDown(EnvironmentFault):
    """A fault after which no further case could run."""


class Unavailable(Exception):
    """The target lacks something. The message says what, and how to get it."""


class NewerThanRelease(Unavailable):
    """The behaviour is newer than the cluster: the one skip that `--require` accepts."""


class BadInput(Exception):
    """An option or a file of the user's is wrong."""
