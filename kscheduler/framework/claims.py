"""Which claims a pod uses."""

from collections.abc import Iterator

from kscheduler.api.meta import object_key
from kscheduler.api.pod import Pod
from kscheduler.api.storage import CLAIM, Claim
from kscheduler.framework.changes import Action, Change, Helps, Hint
from kscheduler.framework.handle import Handle
from kscheduler.framework.lookups import missing, subject
from kscheduler.framework.status import Status


def claim_names(pod: Pod, *, ephemeral: bool = True) -> list[str]:
    """`ephemeral` says whether to include the claims that are made for the pod's own volumes."""
    names = []
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            names.append(volume.persistent_volume_claim.claim_name)
        elif ephemeral and volume.ephemeral:
            names.append(f"{pod.name}-{volume.name}")
    return names


def claim_keys(pod: Pod) -> list[str]:
    return [object_key(name, pod.namespace) for name in claim_names(pod)]


def known_claims(handle: Handle, pod: Pod) -> Iterator[Claim]:
    """Those of the pod's claims that exist."""
    claims = handle.store(CLAIM).objects
    return (claims[key] for key in claim_keys(pod) if key in claims)


def find_claims(handle: Handle, pod: Pod, names: list[str]) -> list[Claim] | Status:
    """The claims of these names, or why the pod must wait for one."""
    claims = []
    for name in names:
        if (claim := handle.store(CLAIM).get(name, pod.namespace)) is None:
            return missing(handle, CLAIM, name, pod.namespace)
        claims.append(claim)
    return claims


def own_claim_hint(*actions: Action) -> Hint:
    """Wakes the pods that use the claim which changed."""
    return Hint(CLAIM, actions, _uses_claim)


def _uses_claim(change: Change) -> Helps:
    key = subject(change).key
    return lambda pod: key in claim_keys(pod)
