"""The reviewer holds candidates until operators have decided them, and knows which bonds hold which text."""

from bondgate_workers.reviewer.worker import Reviewer

__all__ = ["Reviewer"]
