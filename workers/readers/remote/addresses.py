"""Where the requests for a file go: to a web address and its redirects, or to a bucket."""

import functools
import os
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from hicserve._extras import require
from hicserve.workers.readers.remote.replies import Refusal, Stamp
from hicserve.workers.readers.remote.urls import split_as_sent


class Reply(NamedTuple):
    stamp: Stamp
    data: bytes
    redirected_to: Any


# Makes one request to a yarl URL, with aiohttp's options for it.
Send: TypeAlias = Callable[..., Awaitable[Reply]]


class WebAddress:
    """A portal redirects to a signed URL, which is used until it fails."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._target: Any = None

    async def request(self, send: Send, afresh: bool) -> Reply:
        """`afresh` asks the portal, which may lead to another file by now."""
        if self._target is not None and not afresh:
            try:
                return await send(self._target)
            except Exception as error:
                self._target = None
                if not isinstance(error, Refusal):
                    raise
        reply = await send(_exact(self._url))
        self._target = reply.redirected_to
        return reply


class BucketAddress:
    """botocore only makes URLs. Keys are looked for once a bucket refuses a request without."""

    def __init__(self, url: str) -> None:
        name, _, key = url.removeprefix("s3://").partition("/")
        key, _, version = key.partition("?versionId=")
        self._object = {"Bucket": name, "Key": key} | ({"VersionId": version} if version else {})
        self._bucket = _bucket(name)

    async def request(self, send: Send, afresh: bool) -> Reply:
        signed = self._bucket.signed
        try:
            return await self._send(send, signed)
        except Refusal as first:
            if not 400 <= first.status <= 404:
                raise
            try:
                reply = await self._send(send, not signed)
            except Refusal as second:
                # A private bucket tells only those with keys that a file is missing.
                raise first if signed or first.status == 404 else second from None
        self._bucket.signed = not signed
        return reply

    async def _send(self, send: Send, signed: bool) -> Reply:
        region = self._bucket.region
        try:
            return await send(self._url(signed, region), ssl=_trusted())
        except Refusal as refusal:
            if refusal.region in (None, region) or refusal.status not in (301, 400):
                raise
            region = self._bucket.region = refusal.region
        return await send(self._url(signed, region), ssl=_trusted())

    def _url(self, signed: bool, region: str | None) -> Any:
        errors = require("botocore.exceptions", "remote")
        try:
            url = _client(signed, region).generate_presigned_url("get_object", self._object)
        except (errors.BotoCoreError, errors.ClientError, ValueError) as error:
            doing = "its bucket is not public, and no AWS keys can be had"
            doing = doing if signed else "its name or the AWS settings cannot be used"
            raise Refusal(f"{doing} ({type(error).__name__})") from None
        return _exact(url)


class _Bucket:
    """What has worked."""

    signed = False
    region: str | None = None


@functools.cache
def _bucket(name: str) -> _Bucket:
    return _Bucket()


@functools.cache
def _client(signed: bool, region: str | None) -> Any:
    version = "s3v4" if signed else require("botocore", "remote").UNSIGNED
    config = require("botocore.config", "remote").Config(signature_version=version)
    session = require("botocore.session", "remote").get_session()
    if signed and session.get_credentials() is None:
        raise require("botocore.exceptions", "remote").NoCredentialsError
    return session.create_client("s3", region, config=config)


@functools.cache
def _trusted() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE") or None)


def _exact(url: str) -> Any:
    """A signature covers the URL as it is written, so it must not be encoded again."""
    parse = require("yarl", "remote").URL
    origin, rest = split_as_sent(url)
    return parse(str(parse(origin)).rstrip("/") + rest, encoded=True)
