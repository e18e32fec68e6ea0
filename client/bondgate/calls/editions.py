"""Look up documents, number a new edition, and renew the current one. Submitting and syncing share these."""

import secrets
import time
from typing import Final

from msgspec.structs import replace

from bondgate.calls.caller import Caller
from bondgate.home import Home
from bondgate.text.documents import part_title
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Manifest, bond_id_of, edition_id_of
from bondgate_contracts.bonds.documents import Document, ListDocuments, ListReplaced, Renew
from bondgate_contracts.bonds.editions import Renewal, document_key
from bondgate_contracts.bonds.orders import AwaitOrder, Order, Recall
from bondgate_contracts.bonds.queries import ConfirmRevocations, GetOrigin, ReviewProgress
from bondgate_contracts.identity.signatures import Signed, verify
from bondgate_contracts.identity.trust import Role, Trust

_LOOKUP_SECONDS: Final = 4


async def list_documents(caller: Caller, *, drained: bool = False) -> list[Document]:
    rows = caller._rows(Role.REVIEWER, lambda after: ListDocuments(after, drained=drained and not after))
    return [row async for row in rows]


async def find_document(service: Caller, policy_id: str, title: str) -> Document | None:
    query = ListDocuments(0, document_key(service.name, policy_id, title), drained=True)
    return next(iter((await service._ask(Role.REVIEWER, query, _LOOKUP_SECONDS)).rows), None)


def next_number(document: Document | None) -> int:
    """The time in milliseconds, which orders editions even after a restore. It rises if the clock is set back."""
    return max(int(time.time() * 1000), document.newest.number + 1 if document else 0)


async def manifest_of(service: Caller, bond_id: str) -> Signed:
    signed = (await service._ask(Role.REVIEWER, GetOrigin(bond_id))).manifest
    if signed is None or bond_id_of(signed) != bond_id:
        raise Refused(Reason.INVALID_CANDIDATE, "the look-up was answered with another bond")
    return signed


async def renew_edition(service: Caller, latest: str) -> ReviewProgress:
    """Get a new lease for the edition whose newest bond is `latest`. No text is sent."""
    if (edition := edition_id_of(signed := await manifest_of(service, latest))) is None:
        raise Refused(Reason.INVALID_CANDIDATE, "the bond is no document, so it has no edition to renew")
    manifest = verify(signed, Manifest, past_signers(service.home))
    number = max(int(time.time() * 1000), manifest.renews.number + 1 if manifest.renews else 0)
    renewal = service._identity.sign(replace(manifest, by=service.name, renews=Renewal(edition, number)))
    return await service._ask(Role.REVIEWER, Renew(renewal))


async def retire_document(service: Caller, document: Document, reason: str) -> None:
    for edition in [*await service._ask(Role.REVIEWER, ListReplaced(document.key)), *document.active_editions]:
        await retire_edition(service, edition, reason)


async def retire_further_parts(service: Caller, policy_id: str, title: str, parts: int) -> None:
    """A document that has shrunk to this many parts leaves others behind."""
    while document := await find_document(service, policy_id, part_title(title, parts := parts + 1)):
        if document.is_active:
            await retire_document(service, document, "its document now has fewer parts")


async def retire_edition(service: Caller, edition: str, reason: str) -> None:
    """Retire an edition's first bond, which ends its renewals too. Receivers are not waited for."""
    manifest = await manifest_of(service, edition)
    order = service._identity.sign(Order(service.name, secrets.token_hex(16), "retire", edition, False, reason))
    await service._bus.send(Recall(service.name, order, manifest))
    done = await service._ask(Role.REVOCATION, AwaitOrder(order.digest))
    await service._ask(Role.REVIEWER, ConfirmRevocations(done.log_length))


def past_signers(home: Home) -> Trust:
    """Return the trusted keys, with those that were rotated out but not those that were revoked."""
    listed = home.listed()
    return listed.history.without(listed.revoked_keys)
