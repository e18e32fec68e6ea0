"""`bondgate serve`: receive envelopes over A2A into a store, with no bus and no home."""

import time
from pathlib import Path
from typing import Annotated

import typer

from bondgate.home.keys import load_public_key
from bondgate.parabiont.envelope_store import EnvelopeStore
from bondgate_apps import a2a
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.local_opa import temporary_opa
from bondgate_apps.cli.parabiont import (
    DialectOption,
    OpaOption,
    PolicyOption,
    PublicKeyOption,
    load_policy_in_dialect,
)
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.bonds.capsule import Envelope


@async_command
async def serve(
    policy: PolicyOption,
    public_key: PublicKeyOption,
    store: Annotated[Path, typer.Option(metavar="FILE", help="Made if it is missing. Parabiont's own opens too.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On 127.0.0.1.")] = a2a.PORT,
    opa: OpaOption = None,
    dialect: DialectOption = None,
) -> None:
    """Take one issuer's envelopes over A2A, verify them, and store them.

    Example: bondgate serve --policy policy.yaml --public-key issuer.pub.pem --store state.sqlite
    """
    a2a.require_extra()
    from bondgate_apps.a2a.carrier import serve_carrier
    from bondgate_apps.shared.web import Listener
    from bondgate_policies import detectors
    from bondgate_policies.parabiont import bare
    from bondgate_workers.support import logs

    rules, issuer = load_policy_in_dialect(policy, dialect), load_public_key(public_key)
    logs.configure("serve")
    async with temporary_opa(opa) as engine:
        await engine.include(rules.rego or ())
        await engine.running()
        detectors.warm()
        envelopes = EnvelopeStore(store, create=True)

        async def accept(envelope: Envelope) -> None:
            await bare.accept(engine, load_policy_in_dialect(policy, dialect), envelope, issuer, now=int(time.time()))
            envelopes.add(envelope, issuer)

        await serve_carrier(accept, Listener("127.0.0.1", port, names=["testserver"]), echo_err)
