"""Items, policies and secret-looking strings."""

import base64
import json
import re
import secrets
import string
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from bondgate import BondgateError
from bondgate_contracts.base.packing import MAGIC, unpack
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy

ROOT = Path(__file__).parents[2]


def vectors(name):
    return json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text())


def item(item_id="a", text=None, **fields):
    """Make an item. The default text is random, so that tests that share a home do not affect each other."""
    fields = {"kind": "fact", "topic": "general", "labels": ["technical"]} | fields
    return Item(id=item_id, text=text or f"The ferry {word()} leaves from the north pier.", **fields)


def word(length=12):
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(length))


def made_up_token():
    return "sk-" + secrets.token_hex(20)


def policy_data(policy_id="ferries", **changes):
    context = {
        "topics": ["general"],
        "kinds": ["fact", "decision"],
        "denied_labels": ["private"],
        "max_items": 500,
        "max_item_chars": 10_000,
    }
    return {
        "version": "axionorm/v0.1",
        "policy_id": policy_id,
        "audience": "agents",
        "purpose": policy_id,
        "lease_seconds": 600,
        "context": context | changes.pop("context", {}),
        "tools": [{"name": "context_read", "allow": True, "max_bytes": 2**20}],
    } | changes


def policy(policy_id="ferries", **changes):
    return msgspec.convert(policy_data(policy_id, **changes), Policy)


def write_policy(folder, policy_id="ferries", **changes):
    path = folder / f"{policy_id}.yaml"
    path.write_text(json.dumps(policy_data(policy_id, **changes), indent=1))
    return path


@contextmanager
def fails(reason, match=None):
    """Assert that the block raises a `BondgateError` with this reason, and a message that matches `match`."""
    with pytest.raises(BondgateError, match=match) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value


def packed_rows_in(data):
    """Unpack every packed row in a store's raw bytes, whether it is in use or not."""
    starts = (match.start() for match in re.finditer(re.escape(MAGIC), data))
    return [unpack(data[start : start + 8192]) for start in starts]


def unwrapped(data):
    """Return the bytes with all packed rows and base64 in them decoded too. Use it to search signed data for a text."""
    return _with_base64_decoded(b"\n".join([data, *packed_rows_in(data)]))


def _with_base64_decoded(data):
    runs = re.findall(rb"[A-Za-z0-9+/]{40,}", data)
    pieces = [run[start:] for run in runs for start in range(4)]
    return b"\n".join(
        [data, *(_with_base64_decoded(base64.b64decode(each + b"A" * (-len(each) % 4))) for each in pieces)]
    )


def refusal(result):
    """Assert that an MCP tool call was refused, and return its error code."""
    assert result.is_error
    assert set(result.structured_content) == {"status", "error", "reason"}
    assert result.structured_content["status"] == "error"
    return result.structured_content["error"]


NO_CUSTOMERS = 'package extra\n\ndeny contains "names_a_customer" if contains(lower(input.item.text), "acme")\n'


def with_rules(folder, text, policy_id="ruled"):
    (folder / "extra.rego").write_bytes(text.encode())
    return write_policy(folder, policy_id, rego=["extra.rego"])
