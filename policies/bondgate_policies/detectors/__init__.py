"""Detectors look at an item's text, and report the kind and position of what they find."""

from bondgate_contracts.items import Finding
from bondgate_contracts.limits import FINDINGS_PER_ITEM_MAX
from bondgate_contracts.policy import DetectRules
from bondgate_policies.detectors import secrets


def warm() -> None:
    """Load what the detectors need, so that no bond waits for it."""
    secrets.scanner()


def detect(text: str, rules: DetectRules) -> list[Finding]:
    if rules.secrets == "off":
        return []
    try:
        spans = secrets.find(text)
    except Exception:  # A detector that fails has cleared nothing.
        spans = [("detector_failed", 0, len(text))]
    return [Finding("secrets", *span) for span in spans[:FINDINGS_PER_ITEM_MAX]]
