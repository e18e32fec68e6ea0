"""Say whose key it is, where a sentence has only a key's id."""

import re
from typing import Final

from bondgate_contracts.identity.trust import Trust

_KEY: Final = re.compile(r"\bkey-([0-9a-f]{16})\b")


def with_key_owners(trust: Trust, sentence: str) -> str:
    def named(key: re.Match[str]) -> str:
        found = trust.keys.get(key[1])
        return f"the key of {found[0].name} ({key[0]})" if found else key[0]

    return _KEY.sub(named, sentence)
