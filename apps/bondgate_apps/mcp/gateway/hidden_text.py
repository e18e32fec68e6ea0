"""Find hidden text in what servers list."""

from bondgate_apps.mcp.gateway.jsonrpc import Members, decoded, encode, walk
from bondgate_policies.detectors import find_all


def has_hidden_text(value: object) -> bool:
    """Return whether any key or string of parsed JSON has characters that a model reads and a person does not see."""
    return any(isinstance(each, str) and find_all("hidden_text", each) for each in walk(value))


def without_hidden_text(found: Members) -> Members:
    """Leave out each member whose name or value has hidden text, or cannot be decoded to be checked."""
    parsed = {name: decoded(encode([name, value]), list) for name, value in found.items()}
    return {name: found[name] for name, each in parsed.items() if each and not has_hidden_text(each)}
