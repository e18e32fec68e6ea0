"""Submit items and preview the policy's verdicts. The `submit` command and the MCP tool share this."""

from collections.abc import Sequence

from bondgate.gate import Gate
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.bonds.items import Item, Verdict


class Proposal(Record, frozen=True):
    bond_id: str
    items: list[Verdict]
    preview_error: str | None


async def propose(
    gate: Gate,
    items: Sequence[Item],
    policy_id: str,
    note: str,
    *,
    session: str | None,
    agent: str | None,
    derived_from: Sequence[str] = (),
    idempotency_key: str | None = None,
    title: str | None = None,
    to: Sequence[str] | None = None,
) -> Proposal:
    """Submit the items, then preview them. The submission stands even if the policy filter is unavailable."""
    bond_id = await gate.submit(
        items,
        policy_id=policy_id,
        note=note,
        idempotency_key=idempotency_key,
        derived_from=derived_from,
        session=session or False,
        agent=agent,
        title=title,
        to=to,
    )
    try:
        return Proposal(bond_id, await gate.preview(items, policy_id=policy_id), None)
    except BondgateError as error:
        return Proposal(bond_id, [], str(error))
