"""The base class of workers that evaluate policies, each with the detectors and its own OPA server."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from bondgate_contracts.base.errors import Refused, Unavailable
from bondgate_contracts.bonds.policy import Policy, RuleFile
from bondgate_contracts.wire.health import PartHealth
from bondgate_policies import detectors
from bondgate_policies.opa.server import Opa
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_worker import M, StreamWorker
from bondgate_workers.runtime.worker import part_health


class PolicyWorker(StreamWorker[M]):
    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self.opa = Opa(config.find_opa(), f"opa-{config.name}")

    async def warm_up(self) -> None:
        await asyncio.to_thread(detectors.warm)

    async def start(self) -> None:
        await self.warm_up()
        await super().start()

    async def tick(self) -> None:
        await super().tick()
        with suppress(Unavailable):  # `health` names a faulty file.
            await self.load_rules(*self.policies().values())
        await self.opa.running()

    async def require_ready(self) -> None:
        await super().require_ready()
        await self.load_rules(*self.policies().values())

    def local_rules(self) -> list[RuleFile]:
        return []

    async def load_rules(self, *policies: Policy) -> list[RuleFile]:
        """Load custom Rego, and return the local rules. A faulty file is `Unavailable`, so bonds wait for a fix."""
        try:
            local = self.local_rules()
            await self.opa.include([*local, *(rules for policy in policies for rules in policy.rego or ())])
        except Refused as refusal:
            raise Unavailable("policy", str(refusal)) from None
        return local

    async def health(self) -> dict[str, PartHealth]:
        parts, engine = await super().health(), await part_health(self.opa.probe, None)
        own = parts[self.name]
        return parts | {
            self.name: replace(engine, pid=own.pid) if own.ready else own,
            self.opa.name: replace(engine, pid=self.opa.pid),
        }

    async def aclose(self) -> None:
        await self.opa.close()
        await super().aclose()
