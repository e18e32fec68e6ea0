"""Structured logs on standard error: readable on a terminal, JSON elsewhere. They never hold item text."""

import sys
import traceback

import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure(part: str) -> None:
    renderer: structlog.typing.Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(repr_native_str=True)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    structlog.contextvars.bind_contextvars(part=part)


def log_bug(error: Exception) -> None:
    """The type and the places only: an unforeseen exception's text could quote an item."""
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log.error("internal error", type=type(error).__name__, frames=frames[-6:])
