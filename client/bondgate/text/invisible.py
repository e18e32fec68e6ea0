"""Which characters a reviewer cannot see."""

from typing import Final

import regex

# Control, format, unassigned and private-use characters, and all others that fonts draw as nothing.
INVISIBLE: Final = regex.compile(r"(?![\n\t])[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]")
