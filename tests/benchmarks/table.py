"""The rows that a benchmark prints, and saves as JSON."""

import json
from pathlib import Path


class Table:
    def __init__(self):
        self.rows = []
        print(f"{'measure':38} {'Bondgate':26} {'beside':26} {'ratio':>7} target")

    def add(self, measure, ours, beside, ratio, *, at_least=None, at_most=None):
        holds = ratio >= at_least if at_least else not at_most or ratio <= at_most
        target = f">= {at_least}" if at_least else f"<= {at_most}" if at_most else "none"
        self.rows.append(
            {
                "measure": measure,
                "ours": str(ours),
                "beside": str(beside),
                "ratio": ratio,
                "target": target,
                "holds": holds,
            }
        )
        print(
            f"{measure:38} {ours!s:26} {beside!s:26} {ratio:7.2f} {target:7} {'holds' if holds else 'MISSED'}",
            flush=True,
        )

    def save(self, name, **more):
        Path("build").mkdir(exist_ok=True)
        Path("build", name).write_text(json.dumps({"rows": self.rows, **more}, indent=1))
