"""The authorizer issues blocks for exact actions, and lets each be redeemed once (G9)."""

from bondgate_workers.authorizer.worker import Authorizer

__all__ = ["Authorizer"]
