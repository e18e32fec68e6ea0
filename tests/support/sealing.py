"""Look inside sealed messages with a recipient's key, so that a test sees what that recipient sees."""

import re

from nacl.secret import Aead

from bondgate_contracts.wire.sealing import PREFIX, ContentKey, SealedMessage, is_sealed

_FRAME_HEAD = re.compile(rb"(?:H?MSG|H?PUB) [^\r\n]* (\d+)\r\n")


def opened(data, identity):
    """Return the signed message in a bus message. One that is not sealed to this key is returned as it is."""
    if is_sealed(data):
        message = SealedMessage.parse(data)
        for key in (ContentKey.unwrap(each, identity) for each in message.keys if each.key_id == identity.key_id):
            return Aead(key.secret).decrypt(message.encrypted, key.subject_digest)
    return data


def seen_by(identity, traffic):
    """Return NATS traffic, followed by each message in it that this key opens."""
    traffic, messages, at = bytes(traffic), [], 0
    while head := _FRAME_HEAD.search(traffic, at):
        at = head.end() + int(head[1])
        _, prefix, rest = traffic[head.end() : at].partition(PREFIX)
        messages.append(opened(prefix + rest, identity))
    return b"\n".join([traffic, *messages])
