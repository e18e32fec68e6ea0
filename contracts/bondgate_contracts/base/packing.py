"""Store signed JSON in a third of its size, and get exactly the same bytes back.

A signed message holds its payload in base64, often with another signed message inside, which no compressor sees
through. So the payloads are decoded in place, between two bytes that JSON cannot contain, and the result is deflated.
"""

import base64
import re
import zlib
from contextlib import suppress
from typing import Final

MAGIC: Final = b"\0bg1"
_OPEN, _CLOSE = b"\1", b"\2"
_PAYLOAD: Final = re.compile(rb'"payload":"([A-Za-z0-9+/=]+)')
_DEPTH_MAX: Final = 4
# What most messages have in common. Stored rows depend on these exact bytes: a change needs a new `MAGIC`.
DICTIONARY: Final = (
    b'"precedents":[],"links":[{"position":0,"origin":0,"salt":"","edition":{"title":"","renews":{"of":"'
    b'"envelope":{"capsule":{"version":"parabiont-context/v0.1","purpose":"shared-context","issued_at":'
    b'"state":[{"id":"","kind":"fact","topic":"general","text":"","evidence":{"grounds":{"approvals":[],"openings":['
    b'"disclosures":[{"position":0,"salt":"","item":{"id":"","labels":["technical"],"note":"","note_salt":"'
    b'{"kind":"authorized"{"kind":"redeemed","executor":"executor-1","binding":{"block_id":"","agent_id":"'
    b'","action_type":"","arguments_digest":"","receiver":"receiver-1","as_of":'
    b'{"kind":"read","gateway":"gateway-1","agent":"","session":"'
    b'{"kind":"admitted","item_count":1,"expires_at":1,"keys":["{"kind":"sealed","audience":"agents","expires_at":1'
    b'{"by":"signer"{"by":"policy-filter"{"kind":"receipt","policy_digest":"","decisions":[{"id":"i","reasons":[]},'
    b'{"kind":"decided","sign_by":1,"rests_on":[]}}{"kind":"approved","operator":"operator-1","item_count":'
    b',"approval":{"payloadType":"application/vnd.bondgate.approval.v1+json","manifest_digest":"'
    b'","approved":[0,1,2,3,4,5,6,7,8,9],"not_after":null}},"item_ids":["i"],"review_by":1,"needs_review":true}}'
    b'{"kind":"submitted"{"kind":"queued","manifest":{"payloadType":"application/vnd.bondgate.manifest.v1+json",'
    b'"payload":"\1{"by":"service-1","policy_id":"starter","items":["'
    b'{"payloadType":"application/vnd.bondgate.event.v1+json","payload":"\1{"by":"reviewer","series":"'
    b'","number":1,"at":1,"bond_id":"","fact":{"kind":"}}\2","signatures":[{"keyid":"","sig":"=="}]}'
)


def pack(json: bytes) -> bytes:
    """Pack a JSON text. It must be valid, so that it has no raw control characters."""
    deflater = zlib.compressobj(level=4, wbits=-15, memLevel=7, zdict=DICTIONARY)
    return MAGIC + deflater.compress(_with_open_payloads(json, _DEPTH_MAX)) + deflater.flush()


def unpack(data: bytes) -> bytes:
    """Return other bytes as they are: an older row, or a damaged one, which its reader then refuses."""
    if data[: len(MAGIC)] == MAGIC:
        with suppress(zlib.error):
            return _with_encoded_payloads(zlib.decompressobj(-15, zdict=DICTIONARY).decompress(data[len(MAGIC) :]))
    return data


def _with_open_payloads(data: bytes, depth: int) -> bytes:
    def opened(match: re.Match[bytes]) -> bytes:
        with suppress(ValueError):
            payload = base64.b64decode(match[1])
            if _OPEN not in payload and _CLOSE not in payload and base64.b64encode(payload) == match[1]:
                return b'"payload":"' + _OPEN + _with_open_payloads(payload, depth - 1) + _CLOSE
        return match[0]

    return _PAYLOAD.sub(opened, data) if depth else data


def _with_encoded_payloads(data: bytes) -> bytes:
    first, *opened = data.split(_OPEN)
    stack = [[first]]
    for piece in opened:
        start, *closed = piece.split(_CLOSE)
        stack.append([start])
        for rest in closed[: len(stack) - 1]:
            payload = b"".join(stack.pop())
            stack[-1] += [base64.b64encode(payload), rest]
    return b"".join(piece for level in stack for piece in level)
