"""Inputs that once crashed, stalled or were quoted by a decoder."""

from bondgate.documents import Defaults, read_items
from bondgate_contracts.encoding import decode
from bondgate_contracts.errors import Reason
from bondgate_contracts.signing import Signed
from bondgate_policies.files import Source
from support.samples import fails, policy


def read(name, text):
    return read_items(Source(name, text.encode(), Reason.INVALID_CANDIDATE), None, Defaults.of(policy()))


def test_g8_a_fields_name_cannot_pose_as_a_place():
    with fails("invalid_message", "^the message is malformed$"):
        decode(b'{"` - at `$.the hidden words": 1}', Signed, Reason.INVALID_MESSAGE)
    with fails("invalid_message", r"malformed at \$\.payload$"):
        decode(b'{"payload": 1}', Signed, Reason.INVALID_MESSAGE)
    with fails("invalid_message", "^the message is malformed$"):
        decode(b"[]", Signed, Reason.INVALID_MESSAGE)
