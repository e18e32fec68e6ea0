"""Credentials, found by Kingfisher's rules and ours. Its validation, which uses the network, is never called."""

from functools import cache
from pathlib import Path

from kingfisher_sdk import Rules, Scanner


@cache
def scanner() -> Scanner:
    """Compiling the rules takes seconds the first time on a machine. Kingfisher caches the result on disk."""
    return Scanner(Rules([Path(__file__).with_name("secret_rules.yaml")]))


def find(text: str) -> list[tuple[str, int, int]]:
    # Kingfisher would take a text with NULs in it for UTF-16, and scan something else.
    data = text.replace("\0", " ").encode()

    def code_points(offset: int) -> int:
        return len(data[:offset].decode(errors="ignore"))

    spans = {
        (code_points(found.location["start_offset"]), code_points(found.location["end_offset"])): found.rule_id
        for found in scanner().scan(data)
        if found.visible
    }
    return [(rule.rpartition(".")[2], start, end) for (start, end), rule in sorted(spans.items())]
