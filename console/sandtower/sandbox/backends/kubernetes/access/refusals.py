"""The API server's refusals, in words that say what to do."""

import contextlib
from collections.abc import Iterator

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal

FORBIDDEN, NOT_FOUND = 403, 404

BIND_THE_ROLE = (
    "Check the namespace's name. If it is right, apply deploy/role.yaml there, "
    "and bind the role to your user"
)

# All come as a 403, so only the words tell them apart.
_PASSING = ("exceeded quota", "status unknown for quota", "error looking up service account")
_REMEDIES = {
    " cannot ": BIND_THE_ROLE,
    "RuntimeClass": "Ask the cluster's administrator for its name, or leave out --runtime",
    "PodSecurity": "Ask the cluster's administrator which webhook has changed the pod",
    "namespaces ": "Create the namespace from deploy/, or set another under [kubernetes]",
}


def will_pass(refusal: ApiRefusal) -> bool:
    """Whether the same call may work later, as it does when a quota has room again."""
    return refusal.reason == "Conflict" or any(words in refusal.message for words in _PASSING)


def explain(refusal: ApiRefusal, action: str) -> SandtowerError:
    remedies = (remedy for words, remedy in _REMEDIES.items() if words in refusal.message)
    remedy = next(remedies, "Change the task's limits or the [kubernetes] settings to suit it")
    kind = UsageError if "RuntimeClass" in refusal.message else SandtowerError
    return kind(
        f"The cluster refused to {action}: {refusal.message.rstrip('.')}. {remedy}.", "cluster"
    )


@contextlib.contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except ApiRefusal as refusal:
        raise explain(refusal, action) from refusal
