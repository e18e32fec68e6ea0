"""Which worker has which role, and running one as a process."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, aclosing
from typing import Final

from bondgate.locks import exclusive
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.trust import Role
from bondgate_workers.auditor import Auditor
from bondgate_workers.authorizer import Authorizer
from bondgate_workers.loop import Loop
from bondgate_workers.policy_filter import PolicyFilter
from bondgate_workers.receiver import Receiver
from bondgate_workers.reviewer import Reviewer
from bondgate_workers.revocation import RevocationWorker
from bondgate_workers.signer import Signer
from bondgate_workers.worker import Site, Worker

Beside = Callable[[Loop], Coroutine[None, None, None]]

WORKER_OF: Final[dict[Role, type[Worker]]] = {
    Role.REVIEWER: Reviewer,
    Role.POLICY_FILTER: PolicyFilter,
    Role.SIGNER: Signer,
    Role.RECEIVER: Receiver,
    Role.REVOCATION: RevocationWorker,
    Role.AUTHORIZER: Authorizer,
    Role.AUDITOR: Auditor,
}


async def run_worker(site: Site, beside: Sequence[Beside] = ()) -> None:
    """Until SIGINT or SIGTERM. A worker with a store is its only writer, so it does not run twice.

    Each of `beside` runs for as long as the worker does, and stops the worker if it fails.
    """
    role = site.home.participant(site.name).role
    if role not in WORKER_OF:
        raise Refused(Reason.INVALID_INPUT, f"{site.name} has the role {role}, which is not a worker's")
    with ExitStack() as stack:
        if WORKER_OF[role].schema is not None:
            stack.enter_context(exclusive(site.home.run_folder / f"{site.name}.lock", site.name))
        async with aclosing(WORKER_OF[role](site)) as worker:
            loop, stopping = Loop(worker), asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
            tasks = [asyncio.create_task(work) for work in (loop.run(), *(each(loop) for each in beside))]
            done, _ = await asyncio.wait(
                [*tasks, asyncio.create_task(stopping.wait())], return_when=asyncio.FIRST_COMPLETED
            )
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            done.pop().result()
