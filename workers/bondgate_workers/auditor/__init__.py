"""The auditor keeps every worker's events in one tamper-evident trail. It gates nothing."""

from bondgate_workers.auditor.worker import Auditor

__all__ = ["Auditor"]
