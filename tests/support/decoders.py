"""Every decoder, with valid inputs and the property that it must have. The property tests and the fuzzer share it."""

import gzip
import io
import json
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.json import encode

import bondgate.calls.tasks  # noqa: F401  Its queries are not among those of `Gate`.
from bondgate.home import Home
from bondgate.home.keys import load_key, load_public_key, private_pem, public_pem
from bondgate.home.settings import Settings
from bondgate.text.documents import Defaults, Format, read_items
from bondgate_apps.shared import tokens
from bondgate_apps.shared.org_text import describe_change
from bondgate_contracts.actions import blocks
from bondgate_contracts.actions.approvals import ActionAnswer
from bondgate_contracts.actions.arguments import canonical_arguments, parse_arguments
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Ask, Authorize, Call, ExecutorConsent
from bondgate_contracts.administration.bundles import Bundle, Update, verify_update
from bondgate_contracts.administration.changes import Cause, Change, ChangeSet, Topic
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.audit import events
from bondgate_contracts.audit.archives import ArchiveHead
from bondgate_contracts.audit.batches import hash_of
from bondgate_contracts.audit.evidence import EvidenceFile, verify_evidence
from bondgate_contracts.audit.status import status_of
from bondgate_contracts.audit.trail import StoredRecord, TrailCheck, filing_of
from bondgate_contracts.base.encoding import decode, validated
from bondgate_contracts.base.errors import BondgateError, Reason
from bondgate_contracts.base.merkle import Frontier
from bondgate_contracts.bonds.amendments import AmendmentVeto
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.candidate import Candidate, Manifest, Origin, propose, verify_candidate, verify_whole
from bondgate_contracts.bonds.capsule import Envelope
from bondgate_contracts.bonds.comments import Comments
from bondgate_contracts.bonds.delivery import Clearance, admit, admit_bare, release
from bondgate_contracts.bonds.items import Item, ReviewFile
from bondgate_contracts.bonds.lineage import Provenance
from bondgate_contracts.bonds.orders import Order, Recall, verify_order
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.queries import ListLive, ListTitled, ModelSession, Read, ReadPage, Search
from bondgate_contracts.bonds.quorum import Grounds, Link, Precedent, Reviewed, digests_for, tally
from bondgate_contracts.bonds.recall import FindText, TextMatch
from bondgate_contracts.bonds.revocation import (
    Entry,
    RelayedRevocation,
    Revocation,
    RevocationLog,
    Veto,
    require_may_revoke,
)
from bondgate_contracts.bonds.turns import Turn
from bondgate_contracts.identity.signatures import Identity, Signature, Signed, Verified, receive, verify
from bondgate_contracts.identity.trust import Right, Role, Trust, TrustFile
from bondgate_contracts.orgs import changes
from bondgate_contracts.orgs.changes import OrgChange
from bondgate_contracts.orgs.policy import OrgPolicy
from bondgate_contracts.orgs.records import AttachmentKind, Org, OrgRole
from bondgate_contracts.wire.enrolment import LinkInvitation
from bondgate_contracts.wire.health import Progress
from bondgate_contracts.wire.requests import Query, ReplayGuard, Reply, Request, answer_in
from bondgate_contracts.wire.sealing import ContentKey, SealedMessage
from bondgate_deploy.config.cards import PublicKeyCard
from bondgate_deploy.homes.backups import BackupInfo, unpack
from bondgate_deploy.homes.invitations import Invitation
from bondgate_deploy.homes.setup import STARTER_POLICY
from bondgate_policies.action_rules import action_policy_of, decide
from bondgate_policies.action_warnings import policy_warnings
from bondgate_policies.opa import custom_rules
from bondgate_policies.orgs.changes import apply_change, attachment_after
from bondgate_policies.orgs.effects import outcome_of
from bondgate_policies.orgs.tree import OrgTree
from bondgate_policies.policy_files import load_policy, load_rules
from bondgate_policies.system.files import InputFile
from support import history
from support.history import BOND, CANDIDATE, ITEMS, KEYS, LISTED, MANIFEST, NOW, POLICY, PRIVATE, TRUST, sign
from support.passkeys import Authenticator

# Pieces that mean something to one of the parsers, for splicing into inputs.
FRAGMENTS = [
    *(PRIVATE, f'"{PRIVATE}":1,', f'"` - at `${PRIVATE}":1,', " - at `$[9]", "null", "true", "[]", "{}", '""', "-1"),
    *("1e999", "1e16", "NaN", ".inf", "0x", "0o7", "1_", "9" * 30, "\\ud800", "\\u0000", "\\U99999999", "\ufeff", "\0"),
    *("&a ", "*a", "<<: ", "? ", "- ", ": ", "|\n", "---\n", "%YAML 1.1\n---\n", "%YAML 1.3\n---\n", "2026-13-01"),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "binary", "set", "omap", "pairs", "timestamp", "str", "map")),
    *("9999-12-31T23:59:59.9999999Z", "\r", "```", "> ", "# ", "|-|", "[a]: b"),
]


@dataclass(frozen=True)
class Decoder:
    """`write` turns what `read` gave into an input again. `then` runs the pure checks that follow on it."""

    read: Callable
    seeds: list[bytes]
    write: Callable = encode
    then: Callable = lambda value: None
    discreet: bool = False

    def check(self, data):
        """Any input gives a value that survives a round trip, or a `BondgateError`. Returns that error's code."""
        try:
            value = self.read(data)
        except BondgateError as error:
            return self._code_of(error)
        assert self.read(self.write(value)) == value
        try:
            self.then(value)
        except BondgateError as error:
            return self._code_of(error)
        return None

    def _code_of(self, error):
        assert not (self.discreet and PRIVATE in str(error))
        return error.reason


# The bus


def _signed(kind, by, payload):
    """Sign arbitrary bytes with a trusted key, so that they reach the parser."""
    name = kind.payload_type()
    signature = KEYS[by].key.sign(b"DSSEv1 %d %b %d %b" % (len(name), name.encode(), len(payload), payload))
    return Signed(name, payload, [Signature(KEYS[by].key_id, signature)])


def _message(*seeds, then=Decoder.then):
    kind, by = type(seeds[0]), seeds[0].by

    def read(payload):
        return receive(_signed(kind, by, payload).encode(), kind, TRUST).message

    return Decoder(read, [encode(each) for each in seeds], then=then, discreet=True)


def _count(bond, grounds):
    manifest = Verified(verify_whole(bond, TRUST), bond.manifest)
    counted = tally(manifest, grounds, digests_for(grounds, bond.disclosures), POLICY, TRUST)
    counted.operators, counted.settled_for("operator-1")
    counted.require_timely(NOW)


def _release(clearance):
    return release(clearance, POLICY, TRUST, KEYS["signer"], now=NOW)


def _follow(status):
    log = RevocationLog(1)
    log.extend(log.following(status.entries))
    log.observe(status, now=NOW)
    log.require_current(now=NOW, max_age=10)


def _file_event(event):
    events.require_may_report(event, TRUST)
    filing_of(event)
    status_of(Origin(BOND, "service-1", POLICY.policy_id, MANIFEST), [*history.TRAIL, event], TRUST, now=NOW)


def _query(kind):
    """Make a query's decoder. Its valid input takes its field values from `_FIELDS`."""
    seed = {each.name: _FIELDS[each.name] for each in msgspec.structs.fields(kind)} | _OWN_FIELDS.get(kind, {})
    return Decoder(partial(decode, expected=kind, reason=Reason.INVALID_MESSAGE), [encode(seed)], discreet=True)


_APPROVAL, _STANDING = history.approval(), history.approval(not_after=NOW + 60)
_PASSKEY = Authenticator()
_REJECTION = Rejection("operator-1", MANIFEST.digest, NOW, PRIVATE)
_REVOCATION = Revocation("service-1", BOND, PRIVATE, MANIFEST)
_LATER = propose(KEYS["service-1"], POLICY.policy_id, ITEMS, "", "second")
_LINKS = [Link(each.position, each.position, each.salt) for each in CANDIDATE.disclosures]
_BONDS = [
    (MANIFEST, CANDIDATE.disclosures, Grounds([sign(_APPROVAL)])),
    (_LATER.manifest, _LATER.disclosures, Grounds([], [Precedent(MANIFEST, sign(_STANDING), _LINKS)])),
]
_CLEARANCES = [Clearance("policy-filter", *each, POLICY.digest) for each in _BONDS]
_DELIVERIES = [_release(each) for each in _CLEARANCES]
_LOG = RevocationLog(1)
_LOG.extend([Entry(1, BOND), Entry(2, "key-" + "0" * 16), Entry(3, _LATER.about, retired=True)])
_HMAC_KEY = bytes(32)
_BINDING = blocks.Binding("0" * 32, "bot", "restart", "0" * 64, "receiver-1", "s")
_BLOCK = blocks.issue("ops", "operator-1", _BINDING, _HMAC_KEY, KEYS["authorizer"], now=NOW, ttl=60)
_ACTION_POLICY = ActionPolicy("ops", "Text.", ["restart"], ["wipe"], ["bot"], 60, ["operator-1"], ["restart"])
RULED_POLICY = b"""policy_id: ops
rules:
- {action: "files__*", when: {path: {under: [/srv]}, a.b: {min: 1, max: 2.5}}, result: trusted, log: [path]}
- {action: [fetch], when: {url: {hosts: "*.example.org"}}, redact: [secrets], limit: {calls: 2, per: 1h}}
- {action: send, when: {to: {matches: "[a-z]+"}, cc: {one_of: [a, 1]}}, effect: ask, max_grant_seconds: 60}
pins: {send: "%b"}
""" % (b"0" * 64)
_SIGNED_TRAIL = [sign(each) for each in history.TRAIL]
ARCHIVE_HEAD = ArchiveHead.of(
    "auditor", [Verified(each, sign(each)) for each in history.TRAIL], Frontier(4, [bytes(32)]), now=NOW
)
_ORDER, _PHRASE = Order("operator-1", "0" * 32, "revoke", None, True, PRIVATE), Phrase.of(PRIVATE)
_RECALLS = [Recall("operator-1", sign(_ORDER), item="0" * 8), Recall("operator-1", sign(_ORDER), phrase=_PHRASE)]
_LINEAGE_EVENTS = [
    history.event("revocation", fact)
    for fact in (
        events.Derived([_LATER.about], "service-1", "bot", "s"),
        events.Cascaded(BOND),
        events.CascadedBatch([hash_of(BOND)], BOND),
        events.Unknown("new"),
    )
]
_RULE_EVENTS = [
    history.event("authorizer", fact)
    for fact in (events.Marked("gateway-1", "bot", "s", "fetch"), events.ArgumentsLogged("0" * 32, {"to": '"a"'}))
]
_SEALED_TO, _CONTENT_KEY = (
    Identity("reviewer", Ed25519PrivateKey.generate()),
    ContentKey.of(bytes(32), CANDIDATE.subject),
)
_WRAPPED = _CONTENT_KEY.wrap([_SEALED_TO.public_key])
_BUNDLE = Bundle.unsigned("t", 2, 1, LISTED, {}, [POLICY])
_ADMINISTRATORS = _BUNDLE.release.release.administrators
_PUBLICATION = Publication(_ADMINISTRATORS, [], None, _BUNDLE).with_signatures(
    [_BUNDLE.release.signature_of(KEYS["operator-1"])]
)
_CHANGES = ChangeSet("0" * 32, NOW, Cause.COMMAND, "operator-1", "root", [Change(Topic.KEY, "a", None, "b")])


_ORG_POLICY = (
    b"allow_agent_deploy: true\nmax_agents: 5\nmax_cost_usd_per_task: 0.25\ndenied_tools: [wipe]\nagents:\n- bot\n"
)
_ORGS = OrgTree.of(Org(*each, members={"operator-1": OrgRole.OWNER}) for each in (["acme"], ["team", "acme"]))
_ORG_CHANGES = [
    OrgChange("operator-1", "0" * 32, NOW, slug, change)
    for slug, change in (
        ("acme", changes.PutPolicy(OrgPolicy(max_agents=1, allowed_models=["a"]))),
        ("new", changes.Create("acme", "Team", {"a": "b"})),
        ("team", changes.Move("acme")),
        ("acme", changes.SetMember("service-1", OrgRole.ADMIN)),
        ("acme", changes.Attach(AttachmentKind.GOAL, "close-the-books", ["a"])),
    )
]


def _change_org(message):
    by = TRUST.participants["operator-1"]
    describe_change(message.org, message.change)
    if isinstance(message.change, changes.Attach | changes.Detach):
        attachment_after(_ORGS, message.org, message.change, by, None, 0)
    else:
        outcome_of(_ORGS, apply_change(_ORGS, message.org, message.change, by, TRUST.participants).tree, message.org)


def _skip_archive(head):
    check = TrailCheck(TRUST, [])
    check.skip(head)
    check.faults()


_FIELDS = {
    "purge": True,
    "repeats_answers": True,
    **{"receivers": ["receiver-2"], "agent": "bot", "version": 2, "log_length": 1, "order_digest": "0" * 64},
    **{"manifest": MANIFEST, "provenance": Provenance([BOND], ["key-" + "0" * 16]), "prefixes": ["0" * 8]},
    **{"call": Call("0" * 32, Authorize(Ask("restart", "ops", "bot", "x"), "{}", "s"), "0" * 64, True)},
    **{"consent": sign(_APPROVAL), "action_type": "restart"},
    **{"recall": sign(_RECALLS[0]), "target": _PHRASE, "texts": [PRIVATE]},
    **{"title": "Ferries", "cursor": f"{BOND}:1", "limit": 5, "max_chars": 100, "key": "0" * 64, "renews": BOND},
    "id": "std-" + "0" * 32,
    **{"for_purge": True, "drained": True, "even_if_tainted": True, "origins": [BOND]},
    **{"invitation": sign(_APPROVAL), "operator": "operator-1"},
    **{"approval_id": "std-" + "0" * 32, "retired": [BOND], "given_for": BOND, "skip_renewed": True},
    **{"candidate": CANDIDATE, "original": MANIFEST, "comments": Comments({"a": PRIVATE}, "0" * 32)},
    **dict.fromkeys(["after", "wait", "length", "size", "earlier", "age_seconds", "first", "last"], 1),
    **dict.fromkeys(["bond", "bond_id", "follows_revoked"], BOND),
    **dict.fromkeys(["bonds", "targets"], (BOND,)),
    **dict.fromkeys(["approval", "rejection", "answer"], sign(_APPROVAL)),
    **{"text": PRIVATE, "item": "0" * 8, "items": ITEMS, "fingerprints": ["0" * 64], "policy_id": "ferries"},
    **{"session": "s", "state": "live", "indexes": [1], "workers": [Progress("signer", BOND, 1)]},
    **{"policy": _ACTION_POLICY, "request": "act-0", "block": _BLOCK, "action": _BINDING.action, "arguments": "{}"},
    "keys": _WRAPPED,
    **{"message": BOND, "context": "c", "turn": Turn("bot", BOND, "c", 1, BOND)},
    **{"org": "acme", "goal": "close-the-books", "change": _ORG_CHANGES[0].change, "org_change": sign(_ORG_CHANGES[0])},
    **{"home_id": "0" * 32, "publication": _PUBLICATION, "signature": bytes(64), "release_digest": "0" * 64},
    **{
        "signatures": _BUNDLE.release.signatures,
        "change_set": _CHANGES,
        "key_ids": ["0" * 16],
        "leaving": "a",
        "at": 1,
    },
    "ask": Ask("restart", "ops", "bot", "operator-1", 60),
}
_OWN_FIELDS = {kind: {"session": ModelSession("bot", "s")} for kind in (Read, ReadPage, ListLive, ListTitled, Search)}
QUERIES = [each for each in Query.__subclasses__() if each.__module__.startswith("bondgate")]
_BUS = {
    "Signed": Decoder(
        lambda data: receive(data, Candidate, TRUST).signed, [sign(CANDIDATE).encode()], Signed.encode, discreet=True
    ),
    "Manifest": _message(verify(MANIFEST, Manifest, TRUST)),
    "Candidate": _message(CANDIDATE, then=lambda each: verify_candidate(each, TRUST)),
    "Approval": _message(_APPROVAL, _STANDING, then=lambda each: _count(CANDIDATE, Grounds([sign(each)]))),
    "Rejection": _message(_REJECTION),
    "Reviewed": _message(*(Reviewed("reviewer", *b) for b in _BONDS), then=lambda each: _count(each, each.grounds)),
    "Clearance": _message(*_CLEARANCES, then=_release),
    "Delivery": _message(*_DELIVERIES, then=lambda each: admit(each, "agents", [POLICY], TRUST, now=NOW)),
    "Revocation": _message(_REVOCATION, then=lambda each: require_may_revoke(each, TRUST)),
    "RelayedRevocation": _message(RelayedRevocation("console-1", sign(_REVOCATION))),
    "LinkInvitation": _message(LinkInvitation("operator-1", "new", [Right.REVIEW], "0" * 64, NOW)),
    "Approval with a passkey": Decoder(
        lambda data: receive(data, Approval, Trust([_PASSKEY.operator("operator-1")])).signed,
        [each.encode() for each in (_PASSKEY.sign(_APPROVAL), *_PASSKEY.sign_all([_APPROVAL, _STANDING]))],
        Signed.encode,
    ),
    "ExecutorConsent": _message(ExecutorConsent("executor-1", "gateway-1", "0" * 64)),
    "OrgChange": _message(*_ORG_CHANGES, then=_change_org),
    "Order": _message(_ORDER),
    "Recall": _message(*_RECALLS, then=lambda each: verify_order(each, TRUST)),
    "AmendmentVeto": _message(AmendmentVeto("reviewer", MANIFEST)),
    "Veto": _message(Veto("reviewer", sign(_REJECTION))),
    "LogStatus": _message(_LOG.describe("revocation", after=0, now=NOW), then=_follow),
    "ActionAnswer": _message(
        *(ActionAnswer("operator-1", "0" * 64, True, PRIVATE, NOW, *end) for end in ((), (NOW + 60,)))
    ),
    "Event": _message(*history.TRAIL[1:], then=_file_event),
    "LineageEvent": _message(*_LINEAGE_EVENTS, then=_file_event),
    "RuleEvent": _message(*_RULE_EVENTS, then=_file_event),
    "Update": Decoder(
        partial(decode, expected=Update, reason=Reason.INVALID_MESSAGE),
        [encode(_PUBLICATION.update_for("agents", 1))],
        then=lambda each: verify_update(each, _ADMINISTRATORS, tenant="t", audience="agents", held=1),
    ),
    "Checkpoint": _message(history.checkpoint_of(_SIGNED_TRAIL)),
    "ArchiveHead": _message(ARCHIVE_HEAD, then=_skip_archive),
    "Request": _message(
        Request.of(FindText(PRIVATE), by="operator-1", to="reviewer", nonce="0" * 32, now=NOW),
        then=lambda each: ReplayGuard("reviewer", now=NOW).require_new(each, now=NOW),
    ),
    "SealedMessage": Decoder(
        SealedMessage.parse,
        [_CONTENT_KEY.seal(sign(CANDIDATE).encode(), _WRAPPED, bytes(24))],
        SealedMessage.encode,
        lambda each: [ContentKey.unwrap(key, _SEALED_TO).open(each, CANDIDATE.subject) for key in each.keys],
    ),
    "Reply": _message(
        Reply.to(b"", [TextMatch(BOND, "a", "0" * 64)], by="reviewer"),
        then=lambda each: answer_in(each, FindText(PRIVATE), b"", "reviewer"),
    ),
    **{kind.__name__: _query(kind) for kind in QUERIES},
}


# Files

_FOLDER = tempfile.TemporaryDirectory()
_RULES = '# Ours\npackage extra\n\ndeny contains "late" if { contains(input.item.text, "late") }\n'


def saved(data, name="input"):
    path = Path(_FOLDER.name, name)
    path.write_bytes(data)
    return path


def _source(data):
    return InputFile("input", data, Reason.INVALID_INPUT)


def _as_yaml(value):
    """JSON with every character but printable ASCII escaped as YAML does it."""
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
    return "".join(each if " " <= each <= "~" else f"\\U{ord(each):08x}" for each in text).encode()


def _use_rules(policy):
    checked = action_policy_of(policy)
    policy_warnings(checked)
    for action in ("files__read", "fetch", "send"):
        decide(checked, "bot", action, {"path": "/srv/a", "url": "https://a.example.org", "to": "a", "a": {"b": 2}})


def _typed(parse, kind, *seeds, **more):
    write = _as_yaml if parse is InputFile.yaml else encode
    return Decoder(lambda data: _source(data).convert(parse(_source(data)), kind), list(seeds), write, **more)


def _policy_file(policy):
    return _as_yaml(msgspec.to_builtins(policy) | ({"rego": [r.name for r in policy.rego]} if policy.rego else {}))


def _document(form, write, *seeds):
    return Decoder(lambda data: read_items(_source(data), POLICY, Defaults.of(POLICY), form), list(seeds), write)


def _prose(form, seeds):
    """Passages cannot be written back as prose, so their round trip is as a list of items."""

    def split(data):
        items = read_items(_source(data), POLICY, Defaults.of(POLICY), form)
        assert msgspec.json.decode(encode(items), type=list[Item]) == items

    return Decoder(bytes, seeds, bytes, split)


saved(_RULES.encode(), "extra.rego")
_SETTINGS = (
    b"bus: nats://127.0.0.1:4222\ntenant: t\nretention_days: 0.5\ndoors:\n  a: &d {listen: ':1', hosts: [x]}\n  b: *d\n"
)
_FILES = {
    "policy": Decoder(
        lambda data: load_policy(saved(data)),
        [STARTER_POLICY.read_bytes(), encode(msgspec.to_builtins(POLICY) | {"rego": ["extra.rego"]})],
        _policy_file,
        lambda policy: (policy.digest, policy.detect_rules(), policy.in_other_dialect()),
    ),
    "trust": _typed(
        InputFile.yaml,
        TrustFile,
        _as_yaml(TrustFile(LISTED.participants[-1:], {"0" * 16: 5})),
        _as_yaml(TrustFile([_PASSKEY.operator("steward", [Right.REVIEW])])),
        then=lambda listed: listed.trust_at(NOW),
    ),
    "settings": _typed(InputFile.yaml, Settings, _SETTINGS),
    "action policy in YAML": _typed(InputFile.yaml, ActionPolicy, b"policy_id: ops\nallow_actions:\n- restart\n"),
    "action policy with rules": _typed(InputFile.yaml, ActionPolicy, RULED_POLICY, then=_use_rules),
    "action policy in JSON": _typed(InputFile.json, ActionPolicy, encode(_ACTION_POLICY), then=action_policy_of),
    "organization policy": _typed(
        InputFile.yaml,
        OrgPolicy,
        _ORG_POLICY,
        then=lambda each: _change_org(msgspec.structs.replace(_ORG_CHANGES[0], change=changes.PutPolicy(each))),
    ),
    "review": _typed(InputFile.json, ReviewFile, encode(ReviewFile("axionorm-review/v0.1", {"a": "0" * 64}))),
    "rules": Decoder(
        lambda data: load_rules(saved(data), "extra.rego"),
        [_RULES.encode()],
        lambda rules: rules.text.replace("\n", "\r\n").encode("utf-8-sig"),
        custom_rules.module_of,
    ),
}

_MARKDOWN = b"---\ntitle: x\n---\n# Cause\n\nLate.\n\n- a\n- b\n\n| a |\n|---|\n| 1 |\n\n```\nx\n```\n\n> q\n\n[a]: b\n"
_JSON_ITEMS = [encode({"version": "parabiont-candidate/v0.1", "items": ITEMS}), b'["One.", {"text": "Two."}]']
_YAML_ITEMS = b"items:\n- id: a\n  labels: &l [technical]\n  text: |\n    One.\n- {text: Two., labels: *l}\n- Three.\n"
_LINES = b'{"text": "One."}\n{"text": "Two.", "kind": "Decision"}\n'
_DOCUMENTS = {
    "JSON items": _document(Format.JSON, encode, *_JSON_ITEMS),
    "JSON lines": _document(Format.JSONL, msgspec.json.Encoder().encode_lines, _LINES),
    "YAML items": _document(Format.YAML, _as_yaml, _YAML_ITEMS),
    "Markdown": _prose(Format.MARKDOWN, [_MARKDOWN]),
    "plain text": _prose(Format.TEXT, [b"One.\r\n\r\n  Two.\nThree.\n"]),
    "unnamed document": _prose(None, [_MARKDOWN, _YAML_ITEMS, _LINES, *_JSON_ITEMS]),
}


# What is handed around outside the bus


def _verify_block(block):
    with suppress(BondgateError):
        blocks.verify_binding(block, TRUST.keys_of(Role.AUTHORIZER), _BINDING.action)
    blocks.verify_token(block, _HMAC_KEY, now=NOW)


def _verify_evidence(data):
    """Verify the file as given, then re-signed by the exporter, so that its records are checked too."""
    document = _source(data).json()
    with suppress(BondgateError):
        verify_evidence(document, LISTED)
    file = validated(document, EvidenceFile).signed_by(KEYS["operator-1"])
    story = verify_evidence(msgspec.to_builtins(file), LISTED)
    story.proof_of(ITEMS[0])
    return story.file


def _check_trail(records):
    check = TrailCheck(TRUST, [("the checkpoint", history.checkpoint_of(_SIGNED_TRAIL[:2]))])
    for record in records:
        check.feed(record)
    check.faults()


_ARTEFACTS = {
    "block": Decoder(blocks.AuthorizationBlock.of, [encode(_BLOCK)], then=_verify_block),
    "arguments": Decoder(
        lambda data: canonical_arguments(parse_arguments(data.decode(errors="surrogateescape"))),
        [b'{"host": "a", "n": [1, -2.5e3, null, true], "\\u00e9": {}}'],
        str.encode,
    ),
    "envelope": _typed(
        InputFile.json,
        Envelope,
        encode(_DELIVERIES[0].envelope),
        then=lambda each: admit_bare(each, TRUST.keys_of(Role.SIGNER), "agents", [POLICY], now=NOW),
    ),
    "evidence": Decoder(_verify_evidence, [encode(history.exported(_SIGNED_TRAIL[2:]))]),
    "trail": Decoder(
        partial(decode, expected=list[StoredRecord], reason=Reason.INVALID_MESSAGE),
        [encode([history.stored(n, each) for n, each in enumerate(history.TRAIL[:2], 1)])],
        then=_check_trail,
    ),
    "public key": Decoder(
        lambda data: load_public_key(saved(data)), [public_pem(KEYS["signer"].public_key)], public_pem
    ),
    "token": Decoder(
        lambda data: tokens.load(saved(data)), [encode(tokens.Token("0" * 12, "gateway-1", "bot", "s", NOW))]
    ),
    "private key": Decoder(
        lambda data: load_key(saved(data), "signer", str).key.private_bytes_raw(),
        [private_pem(KEYS["signer"].key)],
        lambda raw: private_pem(Ed25519PrivateKey.from_private_bytes(raw)),
    ),
}

_CARD = PublicKeyCard.of(KEYS["signer"], Role.SIGNER)
_INVITATION = Invitation(
    *("bondgate-invitation/v1", "new", Role.SERVICE, None, None, None, ["nats://127.0.0.1:4222"], "t", None, 10),
    *(TrustFile(LISTED.participants[-1:]), [POLICY]),
)


def _unpacked(data):
    """Take an uncompressed archive, since gzip's checksum would reject nearly every mutated input."""
    with tempfile.TemporaryDirectory() as folder:
        unpack(saved(gzip.compress(data)), Home(folder))


def _archive():
    about, entry, packed = encode(BackupInfo("bondgate-backup/v1", NOW)), tarfile.TarInfo("backup.json"), io.BytesIO()
    entry.size = len(about)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(about))
    return packed.getvalue()[:2048]


_MACHINES = {
    "invitation": _typed(InputFile.json, Invitation, encode(_INVITATION), then=lambda each: each.fingerprint),
    "card": _typed(InputFile.yaml, PublicKeyCard, encode(_CARD)),
    "backup": Decoder(bytes, [_archive()], bytes, _unpacked),
}

DECODERS = _BUS | _MACHINES | _FILES | _DOCUMENTS | _ARTEFACTS
