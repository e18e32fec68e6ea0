"""A receiver admits deliveries after its own checks, and answers every read itself."""

from bondgate_workers.receiver.worker import Receiver

__all__ = ["Receiver"]
