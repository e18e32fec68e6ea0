"""A subscriber that prints every live bond, and then each new one, until Ctrl-C."""

import asyncio
from contextlib import suppress

import bondgate


async def main() -> None:
    async with bondgate.connect(name="gateway-1") as gate:
        async for context in gate.subscribe(agent="scheduler"):
            for item in context.items:
                print(f"{context.bond_id} {item.id}: {item.text}", flush=True)


try:
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
except (bondgate.Refused, bondgate.Unavailable) as error:
    # On `session_tainted`, a bond that this session read was revoked: drop what it read before connecting again.
    raise SystemExit(f"{error.reason}: {error}") from None
