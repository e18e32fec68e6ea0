"""When a call returns, the caller's next one sees its effect, however far the workers are behind."""

from unittest.mock import patch

import pytest

from bondgate.calls.editions import renew_edition
from bondgate_contracts.bonds.queries import ConfirmRevocations
from support.aging import started
from support.samples import item


@pytest.fixture
async def site(home, opa, monkeypatch):
    async with started(home, opa, monkeypatch) as aging:
        yield aging


async def test_a_revocation_waits_for_the_reviewer_too(site):
    bond = await site.live(item())
    with patch.object(site.operator, "_ask", wraps=site.operator._ask) as ask:
        await site.operator.revoke(bond)
    assert "reviewer" in [each.args[0] for each in ask.call_args_list if isinstance(each.args[1], ConfirmRevocations)]


@pytest.mark.parametrize("call", ["lease", "approval"])
async def test_a_renewal_is_answered_once_its_records_have_left_the_reviewer(site, call):
    bond, reviewer = await site.live(item(), title="Ferries"), site.workers["reviewer"]
    (approval,), unsent = await site.operator.standing_approvals(), []
    await site.advance(60)
    with patch.object(reviewer, "flush_outbox", side_effect=lambda: unsent.append(len(reviewer.store.outbox))):
        await (renew_edition(site.service, bond) if call == "lease" else site.operator.renew_approvals(approval.id))
    assert any(unsent)
