import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.packing import DICTIONARY, MAGIC, pack, unpack
from bondgate_contracts.identity.signatures import Signed

nested = st.recursive(
    st.binary() | st.text().map(lambda text: json.dumps({"payload": text}, separators=(",", ":")).encode()),
    lambda inner: st.lists(inner, max_size=3).map(lambda parts: b"".join(Signed("t", p, []).encode() for p in parts)),
)


@given(nested)
def test_signed_bytes_come_back_exactly(payload):
    data = Signed("t", payload, []).encode()
    assert unpack(pack(data)) == data


@pytest.mark.parametrize("spelling", [b"e30=", b"e31=", b"e30", b"e30==", b"e30=e30=", b"=", rb"e30=\n"])
def test_base64_keeps_its_spelling(spelling):
    data = b'{"payload":"%b"}' % spelling
    assert unpack(pack(data)) == data


def test_an_older_or_damaged_row_is_returned_as_it_is():
    assert [unpack(each) for each in (b"{}", MAGIC + b"\xff")] == [b"{}", MAGIC + b"\xff"]


def test_the_dictionary_that_stored_rows_need_is_unchanged():
    assert (MAGIC, sha256(DICTIONARY)[:16]) == (b"\0bg1", "d32676fd7ecdf834")
