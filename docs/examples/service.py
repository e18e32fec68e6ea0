"""A service that proposes two items, and waits to hear what became of them."""

import asyncio

import bondgate

TEXTS = {
    "window": "The database upgrade starts on Saturday at 02:00 UTC.",
    "guess": "It may be over within an hour.",
}


async def main() -> None:
    items = [
        bondgate.Item(id=name, kind="fact", topic="general", labels=["technical"], text=text)
        for name, text in TEXTS.items()
    ]
    async with bondgate.connect(name="service-1") as gate:
        bond = await gate.submit(items, policy_id="starter", note="From the change calendar.")
        print(f"Waiting for: bondgate approve {bond} window", flush=True)
        status = await gate.wait(bond, timeout=600)
    print(f"The bond is {status.state}. Kept: {[item.id for item in status.items if item.kept]}")


try:
    asyncio.run(main())
except (bondgate.Refused, bondgate.Unavailable) as error:
    raise SystemExit(f"{error.reason}: {error}") from None
