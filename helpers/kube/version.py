"""Kubernetes release numbers."""

import re
from typing import NamedTuple, Self, override


class Release(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `1.34`, `v1.34.3` or a vendor's `v1.34.3-eks-1`."""
        match = re.match(r"v?(\d+)\.(\d+)(?:\.(\d+))?", text)
        if match is None:
            raise ValueError(f"{text!r} is not a Kubernetes release")
        return cls(*(int(part or 0) for part in match.groups()))

    @property
    def minor_name(self) -> str:
        """Such as `1.34`."""
        return f"{self.major}.{self.minor}"

    @override
    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"
