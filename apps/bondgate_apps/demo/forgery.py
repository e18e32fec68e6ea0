"""The demo's attack: someone with the signer's key and full access to the bus forges a delivery."""

from contextlib import aclosing

from msgspec.structs import replace

from bondgate.bus.sealer import Sealer
from bondgate.home import Home
from bondgate_contracts.bonds.capsule import seal
from bondgate_contracts.bonds.delivery import Delivery
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire import subjects
from bondgate_deploy.bus.topology import admin_bus


async def resend_tampered_delivery(home: Home, text: str) -> None:
    """Take the newest delivery off the bus, put `text` in its first item, and sign it all again."""
    policy, signer = home.policy(None), home.identity(Role.SIGNER)
    async with aclosing(admin_bus(home)) as bus:
        streams = (await bus.connection()).jetstream()
        stored = await streams.get_last_msg(subjects.DELIVERIES.name, subject := subjects.delivery(policy.audience))
        opened = Sealer(home, lambda: signer).open(subject, stored.data or b"")
        delivery = receive(opened, Delivery, home.trust()).message
        capsule = delivery.envelope.capsule
        first, *others = (item.labelled(policy.required_labels) for item in capsule.state)
        envelope = seal(capsule.bond_id, [replace(first, text=text), *others], policy, signer, now=capsule.issued_at)
        await bus.store(delivery.subject, signer.sign(replace(delivery, envelope=envelope)).encode())
