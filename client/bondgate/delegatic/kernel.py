"""Delegatic's kernel: issue and verify blocks in process, without a bus."""

import hmac
import json
import secrets
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.delegatic.edges import TypedAction, action_and_arguments
from bondgate.delegatic.policy_stores import MemoryStore, PolicyStore
from bondgate_contracts.actions import blocks
from bondgate_contracts.actions.arguments import arguments_digest, canonical_arguments
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Ask
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_contracts.orgs.records import Org
from bondgate_policies import action_rules as rules
from bondgate_policies.orgs.tree import OrgTree


class Kernel:
    """It knows no operators, sessions or redemptions, so it takes `approved_by` on its caller's word.

    `require_approval_by` must list that name, and a policy with `require_context` allows nothing here.
    """

    def __init__(
        self,
        store: PolicyStore | None = None,
        hmac_key: bytes | str | None = None,
        signing_key: Ed25519PrivateKey | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if hmac_key is None:
            warnings.warn("no hmac_key was given, so no other process can verify these blocks", stacklevel=2)
            hmac_key = secrets.token_bytes(32)
        if not hmac_key:
            raise Refused(Reason.INVALID_INPUT, "the HMAC key is empty")
        self._store = MemoryStore() if store is None else store
        self._hmac_key = hmac_key.encode() if isinstance(hmac_key, str) else hmac_key
        self._signer = Identity("kernel", signing_key or _key_from(self._hmac_key))
        self._clock = clock
        self._calls: dict[tuple[str, str, str], deque[float]] = {}
        self._calls_lock = threading.Lock()
        self._orgs = OrgTree({})
        self.public_key = self._signer.public_key
        """With this, `verify_binding` checks a block of this kernel anywhere."""

    def put_policy(self, policy: ActionPolicy | Mapping[str, object]) -> ActionPolicy:
        checked = rules.action_policy_of(policy)
        self._store.put(checked)
        return checked

    def get_policy(self, policy_id: str) -> ActionPolicy:
        return rules.require_found(self._store.get(policy_id), policy_id)

    def list_policies(self) -> list[ActionPolicy]:
        return self._store.all()

    def delete_policy(self, policy_id: str) -> None:
        self._store.delete(policy_id)

    def set_orgs(self, orgs: Iterable[Org | Mapping[str, object]]) -> None:
        """Replace all organizations. They are kept in memory, and an action policy of an unknown one allows nothing."""
        tree = OrgTree.of(checked := validated(list(orgs), list[Org], Reason.INVALID_POLICY))
        if len(tree.orgs) < len(checked):
            raise Refused(Reason.ALREADY_EXISTS, "two of these organizations have the same slug")
        for root in {tree.root_of(slug) for slug in tree.orgs}:
            tree.require_within_limits(root)
        self._orgs = tree

    def effective_policy(self, slug: str) -> EffectivePolicy:
        return validated(self._orgs.effective(slug), EffectivePolicy)  # A copy, since the tree keeps the original.

    def authorize(
        self,
        action_type: str = "",
        *,
        policy_id: str = "",
        agent_id: str = "",
        approved_by: str = "",
        ttl_seconds: int | None = None,
        arguments: object = None,
        unreviewed: bool = False,
    ) -> AuthorizationBlock:
        """`unreviewed` says that the agent has had an unreviewed result, for the rules' `after_unreviewed`."""
        ask = validated(Ask(action_type, policy_id, agent_id, approved_by, ttl_seconds), Ask)
        rules.require_complete(ask)
        policy, orgs = self.get_policy(policy_id), self._orgs
        text = canonical_arguments(arguments)
        decision = rules.decide(policy, agent_id, action_type, policy.rules and json.loads(text), unreviewed=unreviewed)
        rules.narrowed(decision, orgs, policy, agent_id, action_type).require_not_denied()
        rules.require_context(policy, bonds_read=0)
        with self._counting(policy, agent_id, decision):
            if decision.effect == "ask" and approved_by not in policy.require_approval_by:
                raise Refused(Reason.APPROVAL_PENDING, decision.reason)
        now, ttl = int(self._clock()), rules.lifetime(policy, ttl_seconds, orgs)
        return rules.issue_block(policy, ask, text, self._hmac_key, self._signer, now=now, ttl=ttl)[0]

    def authorizer_for(
        self, *, policy_id: str, approved_by: str, agent_id: str = "anonymous", ttl_seconds: int | None = None
    ) -> Callable[[TypedAction], AuthorizationBlock]:
        """A function that gives a fresh block on every call, as OS-011 replay demands."""

        def authorizer(action: TypedAction) -> AuthorizationBlock:
            action_type, arguments = action_and_arguments(action)
            return self.authorize(
                action_type,
                policy_id=policy_id,
                agent_id=agent_id,
                approved_by=approved_by,
                ttl_seconds=ttl_seconds,
                arguments=arguments,
            )

        return authorizer

    def verify(
        self,
        block: object,
        *,
        action_type: str | None = None,
        agent_id: str = "",
        arguments: object = None,
        policy_id: str | None = None,
    ) -> AuthorizationBlock:
        """Raises `Refused` unless the block holds. Given an action, it must be bound to exactly that one."""
        checked = AuthorizationBlock.of(block)
        blocks.verify_token(checked, self._hmac_key, now=self._clock())
        blocks.require_issued_under(checked, None if policy_id is None else [policy_id])
        if action_type is not None or agent_id or arguments is not None:
            action = Action(agent_id, action_type or "", arguments_digest(canonical_arguments(arguments)))
            blocks.verify_own_binding(checked, self._signer, action)
        elif checked.binding:
            blocks.verify_own_binding(checked, self._signer)
        return checked

    @contextmanager
    def _counting(self, policy: ActionPolicy, agent: str, decision: rules.Decision) -> Iterator[None]:
        """Check the rule's limit, and count the call unless the block raises. The counts are kept in memory."""
        if (rule := decision.matched) is None or rule.limit is None:
            yield
            return
        with self._calls_lock:
            calls, now = self._calls.setdefault((policy.policy_id, rule.scope, agent), deque()), self._clock()
            while calls and calls[0] <= now - rule.limit.seconds:
                calls.popleft()
            rules.require_within_limit(
                decision, calls[-rule.limit.calls] if len(calls) >= rule.limit.calls else None, now=now
            )
            yield
            calls.append(now)


def _key_from(hmac_key: bytes) -> Ed25519PrivateKey:
    """Derive a signing key, so that kernels with the same HMAC key accept each other's blocks, as Delegatic's do."""
    return Ed25519PrivateKey.from_private_bytes(hmac.digest(hmac_key, b"bondgate/v1/kernel-signing-key", "sha256"))
