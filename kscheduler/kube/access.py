"""Asks the API server who holds a token, and whether they may read one of our paths."""

import hashlib
from http import HTTPStatus
from typing import Any

import msgspec
from cachetools import TTLCache

from kscheduler.kube.decoding import decode
from kscheduler.kube.transport import Transport

_REMEMBER_SECONDS = 10.0
_REMEMBERED = 1024
_REVIEWS_AT_ONCE = 32


class _User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] = []
    extra: dict[str, list[str]] = {}


class _Outcome(msgspec.Struct):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Outcome


class Reviewer:
    def __init__(self, client: Transport) -> None:
        self._client = client
        self._verdicts: TTLCache[tuple[bytes, str], HTTPStatus]
        self._verdicts = TTLCache(_REMEMBERED, _REMEMBER_SECONDS)
        self._reviewing = 0

    async def may_get(self, token: str, path: str) -> HTTPStatus:
        """OK, or the status with which to refuse. Raises ApiError if the server will not say."""
        key = (hashlib.sha256(token.encode()).digest(), path)
        if verdict := self._verdicts.get(key):
            return verdict
        if self._reviewing >= _REVIEWS_AT_ONCE:
            return HTTPStatus.TOO_MANY_REQUESTS
        self._reviewing += 1
        try:
            verdict = self._verdicts[key] = await self._judge(token, path)
        finally:
            self._reviewing -= 1
        return verdict

    async def _judge(self, token: str, path: str) -> HTTPStatus:
        who = await self._review("authentication.k8s.io/v1/tokenreviews", {"token": token})
        if not who.authenticated:
            return HTTPStatus.UNAUTHORIZED
        question = {
            "user": who.user.username,
            "uid": who.user.uid,
            "groups": who.user.groups,
            "extra": who.user.extra,
            "nonResourceAttributes": {"path": path, "verb": "get"},
        }
        answer = await self._review("authorization.k8s.io/v1/subjectaccessreviews", question)
        return HTTPStatus.OK if answer.allowed else HTTPStatus.FORBIDDEN

    async def _review(self, resource: str, spec: dict[str, Any]) -> _Outcome:
        answer = await self._client.request("POST", f"/apis/{resource}", {"spec": spec})
        return decode(answer, _Review).status
