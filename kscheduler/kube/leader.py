"""Leader election on a Lease, by client-go's rules, so that either can contend with the other.

No clock is compared with another machine's. A candidate takes over once it has itself seen the
record unchanged for the lease's duration. The leader stops writing a shorter time, the renew
deadline, after it sent its last successful renewal.
"""

import asyncio
import logging
import math
import random
import socket
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

from kscheduler.config import LeaderElection
from kscheduler.framework.client import ApiError
from kscheduler.kube import metrics
from kscheduler.kube.decoding import decode
from kscheduler.kube.transport import Fence, Transport

log = logging.getLogger(__name__)

_OUR_MARK = "_kscheduler-"
_RELEASE_SECONDS = 10.0

Lease = dict[str, Any]  # Untyped, so that an update keeps the fields that we do not know.


class LeaseLostError(Exception):
    pass


class Elector:
    """Opens the fence while it leads. Its own client must not stand behind that fence."""

    def __init__(self, client: Transport, settings: LeaderElection, fence: Fence) -> None:
        self.identity = f"{socket.gethostname()}{_OUR_MARK}{uuid.uuid4()}"
        self.had_predecessor = False
        self._client, self._settings, self._fence = client, settings, fence
        self._name = f"{settings.resource_namespace}/{settings.resource_name}"
        self._leases = (
            f"/apis/coordination.k8s.io/v1/namespaces/{settings.resource_namespace}/leases"
        )
        self._path = f"{self._leases}/{settings.resource_name}"
        self._gauge = metrics.LEADER.labels(settings.resource_name)
        self._record: dict[str, Any] = {}
        self._record_seen = 0.0
        self._complaint = ""
        self._step_down()

    async def acquire(self) -> None:
        while not await self._attempt(self._settings.renew_deadline):
            await asyncio.sleep(self._settings.retry_period * random.uniform(1, 1.2))
        self._gauge.set(1)
        log.info("Acquired the lease %s as %s", self._name, self.identity)

    async def hold(self, wanted: Callable[[], bool] = lambda: True) -> NoReturn:
        """Renew whenever that is `wanted`, until cancelled. Raises LeaseLostError."""
        while self._holder == self.identity:
            await asyncio.sleep(min(self._settings.retry_period, self._time_left))
            if self._fence.closed:
                break
            if wanted():
                # One request that hangs must leave time for another, on a new connection.
                await self._attempt(min(self._time_left, self._settings.renew_deadline / 2))
        self._step_down()
        ours = self._holder == self.identity
        why = "it was not renewed in time" if ours else f"{self._holder or 'nobody'} holds it now"
        raise LeaseLostError(f"Lost the lease {self._name}: {why}")

    async def release(self) -> None:
        """Let a standby take over at once. Nothing of ours may be in flight."""
        self._step_down()
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                while not await self._released():
                    pass
        except (ApiError, TimeoutError) as error:
            log.warning("Cannot release the lease %s: %s", self._name, _describe(error))

    async def _released(self) -> bool:
        """False if a renewal that we had given up has landed meanwhile."""
        if (lease := await self._read()) and self._holder == self.identity:
            try:
                await self._write(lease, {"holderIdentity": "", "leaseDurationSeconds": 1})
            except ApiError as error:
                if error.code != 409:
                    raise
                return False
            log.info("Released the lease %s", self._name)
        return True

    @property
    def _holder(self) -> str:
        return self._record.get("holderIdentity") or ""

    @property
    def _time_left(self) -> float:
        return self._fence.deadline - time.monotonic()

    def _step_down(self) -> None:
        self._fence.deadline = -math.inf
        self._gauge.set(0)

    async def _attempt(self, seconds: float) -> bool:
        start = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                if not await self._claim():
                    return False
        except (ApiError, TimeoutError) as error:
            self._complain(error)
            return False
        self._fence.deadline = start + self._settings.renew_deadline
        self._complaint = ""
        return True

    async def _claim(self) -> bool:
        lease = await self._read()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._settings.lease_duration),
            "renewTime": now,
        }
        if lease is None:
            spec = {**claim, "acquireTime": now, "leaseTransitions": 0}
            lease = {"metadata": {"name": self._settings.resource_name}, "spec": spec}
            self._observe(await self._client.request("POST", self._leases, lease))
            return True
        if self._holder != self.identity:
            self.had_predecessor = True
            expiry = self._record_seen + self._record.get("leaseDurationSeconds", 0)
            if self._holder and time.monotonic() < expiry:
                return False
            transitions = self._record.get("leaseTransitions", 0) + 1
            claim |= {"acquireTime": now, "leaseTransitions": transitions}
        await self._write(lease, claim)
        return True

    async def _read(self) -> Lease | None:
        try:
            return self._observe(await self._client.request("GET", self._path))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    async def _write(self, lease: Lease, changes: dict[str, Any]) -> None:
        """The lease's resourceVersion makes this fail if anyone has written since we read."""
        changed = {**lease, "spec": {**self._record, **changes}}
        self._observe(await self._client.request("PUT", self._path, changed))

    def _observe(self, answer: bytes) -> Lease:
        lease, former = decode(answer, Lease), self._holder
        if (record := lease.get("spec", {})) != self._record:
            self._record, self._record_seen = record, time.monotonic()
        if self._holder not in (former, self.identity, ""):
            self._announce_holder()
        return lease

    def _announce_holder(self) -> None:
        if _OUR_MARK in self._holder:
            log.info("Standing by: %s holds the lease %s", self._holder, self._name)
            return
        log.warning(
            "The lease %s is held by %s, which is not a kscheduler. No pod is scheduled until it "
            "lets go; if both should run, give this one its own leaderElection.resourceName",
            self._name,
            self._holder,
        )

    def _complain(self, error: Exception) -> None:
        outrun = isinstance(error, ApiError) and error.code == 409
        complaint = _describe(error)
        level = logging.DEBUG if outrun or complaint == self._complaint else logging.WARNING
        log.log(level, "Cannot take or renew the lease %s: %s", self._name, complaint)
        self._complaint = complaint


def _describe(error: Exception) -> str:
    return str(error) or "no answer in time"
