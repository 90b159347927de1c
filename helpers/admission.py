"""An API server's refusal, where that is the behaviour under test or a reason to skip."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubeplace.helpers.errors import Unavailable, WrongBehaviour
from kubeplace.helpers.kube.client import ApiError

__all__ = ["not_yet", "refused", "skip_if_forbidden"]

__tracebackhide__ = True


@contextmanager
def refused(saying: str) -> Iterator[None]:
    """Fail unless the request is refused with these words. Any other refusal stays an error."""
    try:
        yield
    except ApiError as error:
        if saying not in error.message:
            raise
    else:
        raise WrongBehaviour(f"the API server accepted a request that it should refuse with {saying!r}")


@contextmanager
def not_yet(saying: str) -> Iterator[None]:
    """Inside `eventually`, take a refusal with these words for admission's being behind."""
    try:
        yield
    except ApiError as error:
        if saying not in error.message:
            raise
        raise AssertionError(error.message) from None


@contextmanager
def skip_if_forbidden(what: str) -> Iterator[None]:
    """Skip if the cluster's own policy, such as Pod Security or a quota, refuses what the case needs."""
    try:
        yield
    except ApiError as error:
        policies = ("violates PodSecurity", "quota", "denied the request", "denied request")
        if not any(policy in error.message for policy in policies):
            raise
        raise Unavailable(f"needs a cluster whose admission allows {what}: {error.message}") from None
