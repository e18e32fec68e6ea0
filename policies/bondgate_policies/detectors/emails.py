"""Detect e-mail addresses, skipping lookalikes such as SSH logins, package versions and file names."""

import re
from collections.abc import Iterator
from typing import Final

from bondgate_policies.detectors.spans import Span, before

# The search starts at the @ and looks back a fixed distance. Searching for the name first would try every word.
_DOMAIN: Final = re.compile(r"@((?:[^\W_][\w-]{0,62}+\.){1,8}(?:[A-Za-z]{2,24}+(?![0-9])|[^\W\d_]{2,24}+\b))")
_NAME_BACKWARDS: Final = re.compile(r"[\w+-][\w.%+'-]*(?<=[^\W_])")
_NAME_CHARS_MAX: Final = 64

_RESERVED: Final = re.compile(r"(?:^|\.)(?:example\.(?:com|org|net)|example|test|invalid|localhost|localdomain)$")
_FILE_OR_UNIT: Final = re.compile(
    r"\.(?:png|jpe?g|gif|svg|webp|js|mjs|ts|css|json|ya?ml|toml|txt|html|conf|log|tgz|gz|patch"
    r"|service|socket|timer|target|slice|mount|scope)$"
)
# What manuals write where the reader's own address goes.
_MADE_UP_DOMAIN: Final = re.compile(
    r"(?:^|\.)(?:(?:my|your|some)-?(?:domain|company|corp|org|site|host|server)|domain|example)\.(?:[a-z]{2,6}|co\.uk)$"
)
_MADE_UP_NAME: Final = re.compile(r"(?:my|your|example)[._-]?(?:user|name|e?mail|address|group)[0-9]?|you|username")
_ODATA_ANNOTATION: Final = re.compile(r"(?:odata|redfish)\.[a-z]+")
_VERSION: Final = re.compile(r"v?[0-9]+\.(?:[0-9]|x\b)")
_MACHINE_NAME: Final = re.compile(r"git|hg|root|(?:do-?not-?|no-?)reply|mailer-daemon")
# The mailboxes of a function, most of them from RFC 2142.
_TEAM_NAME: Final = re.compile(
    r"(?:.+[._-])?(?:team|support|security)|help(?:desk)?|abuse|noc|(?:post|host|web)master|(?:codeof)?conduct"
    r"|info|sales|marketing|contact|community|press|privacy|legal"
)
_WEBMAIL_DOMAIN: Final = re.compile(r"(?:gmail|outlook|hotmail|live|yahoo|icloud|gmx|proton(?:mail)?|qq)\.[a-z.]{2,6}")
_LIST_NAME: Final = re.compile(r"bugs?(?:-.+)?|.+-(?:announce|bugs|devel|discuss|list|request|users)")
_LIST_DOMAIN: Final = re.compile(r"lists\..+\..+|googlegroups\.com")
# Ids of calendars and service accounts, which only have the form of an address.
_ID_DOMAIN: Final = re.compile(r"(?:.+\.)?(?:calendar\.google|gserviceaccount)\.com")
_SSH_ALGORITHM_DOMAINS: Final = frozenset({"openssh.com", "libssh.org"})
_LOGIN_BEFORE: Final = re.compile(
    r"(?:://(?:[^\s/@:\"',]*:)?|\b(?:ssh|sftp|mosh|ssh-copy-id)(?: -\w+(?: [^\s-]\S*)?)* )\Z"
)
_MESSAGE_ID_BEFORE: Final = re.compile(
    r"(?:(?:message-id|in-reply-to|references|content-id): ?<|/(?:message-id|msgid)/(?:flat/)?)\Z", re.IGNORECASE
)
_PATH_AFTER: Final = re.compile(r":[\w/~.]")


def find(text: str) -> Iterator[Span]:
    for domain in _DOMAIN.finditer(text):
        name = _NAME_BACKWARDS.match(before(text, domain.start(), _NAME_CHARS_MAX)[::-1])
        if name is None:
            continue
        start, end = domain.start() - name.end(), domain.end()
        if _is_mailbox(text[start : domain.start()].lower(), domain[1].lower()) and not _is_login_or_id(
            text, start, end
        ):
            yield Span("email", start, end)


def _is_mailbox(name: str, domain: str) -> bool:
    return not (
        _MACHINE_NAME.fullmatch(name)
        or (_TEAM_NAME.fullmatch(name) and not _WEBMAIL_DOMAIN.fullmatch(domain))
        or _MADE_UP_NAME.fullmatch(name)
        or _MADE_UP_DOMAIN.search(domain)
        or _ODATA_ANNOTATION.fullmatch(domain)
        or _LIST_NAME.fullmatch(name)
        or _LIST_DOMAIN.fullmatch(domain)
        or _ID_DOMAIN.fullmatch(domain)
        or _RESERVED.search(domain)
        or _FILE_OR_UNIT.search(domain)
        or _VERSION.match(domain)
        or (domain in _SSH_ALGORITHM_DOMAINS and "-" in name)
    )


def _is_login_or_id(text: str, start: int, end: int) -> bool:
    context = before(text, start, 100)
    return bool(_PATH_AFTER.match(text, end) or _LOGIN_BEFORE.search(context) or _MESSAGE_ID_BEFORE.search(context))
