"""Expand `${...}` in a server's entry, as the hosts do.

Only the host knows some values, such as `${input:ID}`. So the gateway's entry names each variable of the servers
behind it in its own `env`, under `carrier(variable)`, and the host expands it there.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Final

VARIABLE: Final = re.compile(r"\$\{([^{}]+)\}")
CARRIER_PREFIX: Final = "BONDGATE_VAR_"

_ASKS_THE_HOST: Final = ("${input:", "${command:", "${config:", "${workspaceFolder:")


def carrier(variable: str) -> str:
    """Name the environment variable in which the host passes on the value of `variable`, such as `${input:key}`."""
    words = re.findall(r"[A-Za-z0-9]+", variable.partition(":-")[0])
    return CARRIER_PREFIX + "_".join([*words[:6], hashlib.sha256(ascii(variable).encode()).hexdigest()[:6]]).upper()


def variables_in(value: object) -> list[str]:
    """List the variables in the strings of a JSON value, each once."""
    if isinstance(value, str):
        return list(dict.fromkeys(found[0] for found in VARIABLE.finditer(value)))
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return list(dict.fromkeys(variable for part in parts for variable in variables_in(part)))


@dataclass(frozen=True)
class Variables:
    workspace: Path
    environment: Mapping[str, str]

    def expand(self, text: str) -> str:
        """Expand once. An unknown variable stays as it is, since a shell or the server itself may expand it."""
        return VARIABLE.sub(lambda found: self._value(found[0]), text)

    def missing(self, value: object) -> list[str]:
        """List the variables in `value` that only the host can expand, and that it has not passed on."""
        asked = [each for each in variables_in(value) if each.startswith(_ASKS_THE_HOST)]
        return [each for each in asked if carrier(each) not in self.environment]

    def unset(self, value: object) -> list[str]:
        """Name the environment variables in `value` that have no value here. The host may have them."""
        needed = [each for each in variables_in(value) if not each.startswith(_ASKS_THE_HOST) and ":-" not in each]
        return [each[2:-1].removeprefix("env:") for each in needed if self._value(each) in ("", each)]

    def _value(self, variable: str) -> str:
        if (passed := self.environment.get(carrier(variable), variable)) != variable:
            return passed
        inside = variable[2:-1]
        if inside.startswith("env:"):
            return self.environment.get(inside.removeprefix("env:"), "")
        name, has_default, default = inside.partition(":-")
        if has_default:
            return self.environment.get(name, default)
        return {**self.environment, **self._predefined()}.get(name, variable)

    def _predefined(self) -> dict[str, str]:
        return {
            "workspaceFolder": str(self.workspace),
            "workspaceRoot": str(self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
