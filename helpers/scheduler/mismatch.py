"""Failures that another scheduler profile than the expected one could explain."""

from collections.abc import Callable

from kubeplace.helpers.errors import WrongBehaviour
from kubeplace.helpers.scheduler.profile import Profile


class WrongScores(WrongBehaviour):
    """`fits` tells whether a scheduler with some other profile would have done what this one did."""

    def __init__(self, message: str, expected: Profile, fits: Callable[[Profile], bool]) -> None:
        super().__init__(message)
        self.expected, self.fits = expected, fits


class UnexpectedAffinity(WrongBehaviour):
    CAUSE = "a required addedAffinity that the expected profile lacks"

    def __init__(self, profile: str, node: str) -> None:
        super().__init__(
            f"the profile {profile} keeps every pod off {node}, by {self.CAUSE}; state it with "
            "--expect-config, and synthetic nodes will get its labels"
        )
