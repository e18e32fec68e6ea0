"""The A2A client. It builds the JSON-RPC request itself, because the SDK would send integers as floats."""

import asyncio
import json
import ssl
import uuid
from contextlib import suppress
from enum import StrEnum
from typing import Any, Final
from urllib.parse import urlsplit

import httpx

from bondgate.home.addresses import is_loopback
from bondgate_apps.a2a import EXTENSION
from bondgate_contracts.base.errors import Reason, Refused, Unavailable

_REPLY_SECONDS: Final = 20
_WRONG_PROTOCOL_CODES: Final = (-32601, -32009)


class Protocol(StrEnum):
    V0_3 = "0.3"
    V1_0 = "1.0"


async def send(envelope: object, url: str, protocol: Protocol | None) -> dict[str, Any]:
    """Send an envelope and return the JSON-RPC reply. With no `protocol`, try 0.3 and fall back to 1.0."""
    _require_private(url)
    reply = await _post(url, *_request(envelope, protocol or Protocol.V0_3))
    if (
        protocol is None
        and isinstance(error := reply.get("error"), dict)
        and error.get("code") in _WRONG_PROTOCOL_CODES
    ):
        return await send(envelope, url, Protocol.V1_0)
    return reply


def is_accepted(reply: dict[str, Any]) -> bool:
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        message = reply["result"].get("message", reply["result"])
        return json.loads(message["parts"][0]["text"])["accepted"] is True
    return False


def _request(envelope: object, protocol: Protocol) -> tuple[dict[str, object], dict[str, str]]:
    if protocol is Protocol.V0_3:
        method, headers = "message/send", {"X-A2A-Extensions": EXTENSION}
        message = {"kind": "message", "role": "user", "parts": [{"kind": "data", "data": envelope}]}
    else:
        method, headers = "SendMessage", {"A2A-Extensions": EXTENSION, "A2A-Version": protocol.value}
        message = {"role": "ROLE_USER", "parts": [{"data": envelope}]}
    params = {"message": message | {"messageId": str(uuid.uuid4())}}
    return {"jsonrpc": "2.0", "id": str(uuid.uuid4()), "method": method, "params": params}, headers


async def _post(url: str, body: object, headers: dict[str, str]) -> dict[str, Any]:
    try:
        async with (
            asyncio.timeout(_REPLY_SECONDS),
            httpx.AsyncClient(trust_env=False, timeout=None, verify=ssl.create_default_context()) as http,
        ):
            response = await http.post(url, json=body, headers=headers)
        if isinstance(reply := response.raise_for_status().json(), dict):
            return reply
    except httpx.HTTPStatusError as error:
        raise Unavailable("receiver", f"{url} answered with HTTP {error.response.status_code}") from None
    except (httpx.HTTPError, TimeoutError) as error:
        raise Unavailable("receiver", f"no receiver answers at {url}: {str(error) or 'timed out'}") from None
    except (ValueError, RecursionError):
        pass
    raise Unavailable("receiver", f"what answers at {url} does not speak JSON-RPC")


def _require_private(url: str) -> None:
    with suppress(ValueError, httpx.InvalidURL):
        parts, host = urlsplit(url), httpx.URL(url).host
        if (
            host
            and parts.port != 0
            and "@" not in parts.netloc
            and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))
        ):
            return
    raise Refused(
        Reason.INVALID_INPUT, "the URL must be https, or http to this machine, with a valid port and no credentials"
    )
