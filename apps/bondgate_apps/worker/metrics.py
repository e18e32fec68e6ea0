"""Serve a worker's Prometheus metrics and readiness probe over HTTP. Neither reveals anything about a bond."""

import asyncio
import math
from contextlib import suppress
from dataclasses import replace
from typing import Final

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from bondgate.home.disk import file_system, used_bytes
from bondgate_apps.shared.web import Listener
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import PartHealth
from bondgate_workers.runtime.loop import Loop
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.support.logs import log

PORT: Final = 9400
# Probes time out, so that metrics are still served when the bus hangs, which is when they matter most.
_PROBE_SECONDS: Final = 1.5
_BUCKETS: Final = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, loop: Loop) -> None:
        self._loop, self._registry = loop, (registry := CollectorRegistry())
        ProcessCollector(registry=registry)
        self._decisions = Counter(
            "bondgate_decisions", "Messages and requests, by outcome.", ["worker", "kind", "code"], registry=registry
        )
        self._seconds = Histogram(
            "bondgate_decision_seconds",
            "The time to decide and commit.",
            ["worker", "kind"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._ready, self._leading, self._backlog, self._outbox, self._age = (
            Gauge(f"bondgate_{name}", about, ["worker"], registry=registry).labels(loop.worker.name)
            for name, about in (
                ("ready", "1 while the worker has all that it needs."),
                ("leading", "0 while this copy of the worker stands by."),
                ("backlog", "Messages that wait in its streams."),
                ("outbox", "Committed messages that the bus has not taken."),
                ("revocation_age_seconds", "The age of the newest revocation status."),
            )
        )
        self._used, self._free, self._low = (
            Gauge(f"bondgate_disk_{name}_bytes", about, ["worker"], registry=registry).labels(loop.worker.name)
            for name, about in (
                ("used", "The size of the files in the worker's home."),
                ("free", "The free space beside its stores."),
                ("warning", "The free space below which `health` warns."),
            )
        )
        self._stream_bytes, self._stream_fill = (
            Gauge(f"bondgate_stream_{name}", about, ["stream"], registry=registry)
            for name, about in (
                ("bytes", "The size of a stream. Only the auditor gives it."),
                ("fill_ratio", "The fraction of its limit that a stream uses. Only the auditor gives it."),
            )
        )

    def observe(self, kind: str, outcome: str, seconds: float) -> None:
        self._decisions.labels(self._loop.worker.name, kind, outcome).inc()
        self._seconds.labels(self._loop.worker.name, kind).observe(seconds)

    async def scrape(self, _request: Request) -> Response:
        worker, backlog = self._loop.worker, math.nan
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS):
                backlog = await worker.backlog() if isinstance(worker, StreamWorker) else 0
        age = worker.clock() - status.at_ms / 1000 if (status := worker.revocations.status) else math.inf
        self._ready.set((await self._health()).ready)
        self._leading.set(not self._loop.candidacy.is_waiting)
        self._backlog.set(backlog)
        self._outbox.set(len(worker.store.outbox))
        self._age.set(0 if worker.me.role is Role.REVOCATION or self._loop.candidacy.is_waiting else age)
        await self._measure_space()
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    async def ready(self, _request: Request) -> Response:
        own = await self._health()
        return JSONResponse({"ready": own.ready, "waiting_on": own.waiting_on}, 200 if own.ready else 503)

    async def leading(self, _request: Request) -> Response:
        is_waiting = self._loop.candidacy.is_waiting
        return JSONResponse({"leading": not is_waiting}, 503 if is_waiting else 200)

    async def _measure_space(self) -> None:
        worker = self._loop.worker
        disk = file_system(worker.home)
        self._used.set(await asyncio.to_thread(used_bytes, worker.home.path))
        self._free.set(disk.free_bytes)
        self._low.set(disk.warning_bytes)
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS):
                for stream in (await worker.usage()).streams:
                    self._stream_bytes.labels(stream.name).set(stream.used_bytes)
                    self._stream_fill.labels(stream.name).set(stream.fill)

    async def _health(self) -> PartHealth:
        if self._loop.candidacy.is_waiting:
            return self._loop.candidacy.health()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS):
                return (await self._loop.requests.health())[self._loop.worker.name]
        return PartHealth(False, None, "an answer from the bus, the store or OPA")


async def serve_metrics(address: str, loop: Loop) -> None:
    metrics = Metrics(loop)
    loop.worker.observe = metrics.observe
    routes = [
        Route("/metrics", metrics.scrape),
        Route("/ready", metrics.ready),
        Route("/leading", metrics.leading),
        Route("/live", PlainTextResponse("ok")),
    ]
    listener = replace(Listener.of(address, PORT, None, None, behind_proxy=True, names=()), inside_worker=True)
    await listener.serve(Starlette(routes=routes), lambda url: log.info("serving metrics", at=url))
