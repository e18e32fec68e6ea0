"""Detect passwords and keys by what stands before them: a label in any markup, a command's option, a URL, or SQL."""

import re
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from bondgate_policies.detectors.labels import WORD_START, in_columns
from bondgate_policies.detectors.placeholders import (
    could_be_password,
    ends_in_arn,
    is_placeholder,
    is_technical,
    looks_random,
)
from bondgate_policies.detectors.spans import Span, before

_PASSWORD_LABEL: Final = re.compile(
    r"pass(?:wor[dt]|wd|phrase|code)|kennwort|wachtwoord|mot de passe|contraseña|senha|пароль|密码|パスワード|비밀번호"
    rf"|(?:require|store|key|ssh|db)pass|(?:bind|root)pw|masterauth|{WORD_START}(?:(?<!\bto )pass|pwd?|psk|otp|secret)",
    re.IGNORECASE,
)
_KEY_LABEL: Final = re.compile(
    r"(?:api|access|secret|private|licen[cs]e|master|admin|auth|app|account|subscription|storage|signing|encryption"
    r"|consumer|shared)[ _-]?key(?:[ _]id|_base)?|token|credentials?",
    re.IGNORECASE,
)
# These tokens page through results or make a request idempotent, and open nothing.
_NOT_A_CREDENTIAL: Final = re.compile(
    r"(?:next|prev(?:ious)?|page|pagination|continuation|starting|marker|forward|backward|cursor|resume|sync|client"
    r"|request|idempotency|change|lock|update|upload|sequence|creation|task|cancel|action|status|unit)[ _-]?\Z",
    re.IGNORECASE,
)
# Prefilters: each label above contains one of these.
_PASSWORD_HINT: Final = re.compile(
    "pass|pw|psk|otp|secret|masterauth|kennwort|wachtwoord|contraseña|senha|пароль|密码|パスワード|비밀번호"
)
_KEY_HINT: Final = re.compile("key|token|credential")

_VALUE: Final = (
    r"(?:\\?\"(?P<double>[^\"\n]{1,200}?)\\?\"|'(?P<single>[^'\n]{1,200}+)'|`++(?P<code>[^`\n]{1,200}+)`"
    r"|\*\*(?P<bold>[^*\s]{1,200}+)\*\*|(?P<bare>(?:[^\s\"'`<|]|<(?![/!a-z])){1,200}+))"
)
_TRAILING: Final = ".,;:)]}\\。"
_ASSIGNS: Final = re.compile(
    r"(?:[_-]?[0-9])?(?: \([^()\n]{1,30}\)| (?:for|of|to|on) (?:[^\s:]{1,40}+ ){0,3}?[^\s:]{1,40}+)??"
    r"(?:\\?[\"']|[\]*_`]|</[a-z]{1,8}>){0,4}+"
    r"(?:[ \t]{0,40}+(?:=>|:=|[:=|→是は]|-->?| - )| (?:is|was|ist|lautet|est|es)(?: now| still)?:?(?= )"
    r"| (?:(?:is|was|has been) )?(?:set |reset |changed )?to(?= )"
    r"|(?<=[\"'])(?:, ?(?=[\"'])(?!.\w{1,64}+[\"']:)|\s{1,40}+value=|>)|\((?=[\"'])"
    r"|(?<=>)\s{0,40}+(?=<[a-z])|\s{1,40}+value:"
    r"|>(?=\s{0,40}+(?:<|[^\s<]{1,200}+\s{0,40}+</)))"
    r"(?:[*_]{1,2}+(?=\s)|[ \t]|</?(?:b|i|strong|em|code|td|dd|value|string|span)>|<!\[CDATA\[){0,40}+"
    rf"(?:\r?\n\s{{0,40}}+(?:```\w*+\s)?(?=\S{{1,200}}+[ \t]*+(?:\r?\n|\Z)))?{_VALUE}",
    re.IGNORECASE,
)
_FOLLOWS: Final = re.compile(rf"(?:\\?[ \t]|\\\r?\n){{1,40}}+(?:[0-9] )?{_VALUE}")
_OPTION_BEFORE: Final = re.compile(r"(?:^|[\s`\"'(\[])--?(?:[a-z]+[-_.])*[a-z]*\Z", re.IGNORECASE)
_NOT_AN_OPTION_FOR_A_VALUE: Final = re.compile(r"-(?:no|ask|with|prompt|skip|use|show|generate|reset)-[a-z-]*\Z")
_MIXED: Final = re.compile(r"(?=.*[a-z])(?=.+[A-Z])(?=.*[0-9])[A-Za-z0-9]{8,15}")
_KEY: Final = re.compile(r"[A-Za-z0-9+/_.~-]{16,}={0,2}")


class _Syntax(NamedTuple):
    """A place that holds a password. `words` is a cheap prefilter, as the pattern needs one of them."""

    kind: str
    words: tuple[str, ...]
    pattern: re.Pattern[str]
    accepts: Callable[[str], bool]


def _is_given(value: str) -> bool:
    """Where only a password can stand, a plain word is one too."""
    return len(value) >= 4 and value[0] != "-" and not is_placeholder(value) and not is_technical(value)


def _is_password(value: str) -> bool:
    return value[0] != "-" and " " not in value and could_be_password(value)


def _command(programs: str, option: str, accepts: Callable[[str], bool] = could_be_password) -> _Syntax:
    arguments = r"(?:[^\n|;&]|(?<=\\)\n|(?<=\\\r)\n){0,200}?"
    pattern = re.compile(rf"\b(?:{programs})(?:\.exe)?(?=\s){arguments}\s{option}{_VALUE}")
    return _Syntax("password-in-command", tuple(programs.lower().split("|")), pattern, accepts)


def _syntax(kind: str, words: str, pattern: str, accepts: Callable[[str], bool] = could_be_password) -> _Syntax:
    return _Syntax(f"password-in-{kind}", tuple(words.split("|")), re.compile(pattern, re.IGNORECASE), accepts)


_USER: Final = r"[^\s:%\"']{1,64}+"
_SIGNS_IN: Final = r"(?:login|auth|authenticate|credentials?)(?: ?= ?)?\("
_ARGUMENT: Final = r"[^\s,()]{1,100}+"
_QUOTED: Final = r"[\"'](?P<quoted>[^\s\"']{1,200}+)[\"']"
_SYNTAXES: Final = (
    _command("mysql|mysqldump|mysqladmin|mysqlimport|mysqlsh|mariadb|mariadb-dump|7z|7za|unrar", "-p", _is_given),
    _command("login|sshpass|mongo|mongosh|mongodump|mongorestore|cqlsh", "-p[ =]?", _is_password),
    _command("sqlcmd|bcp|osql|isql|ipmitool|mosquitto_pub|mosquitto_sub|zip|unzip", "-P ?"),
    _command("redis-cli|valkey-cli", "-a "),
    _command("ldapsearch|ldapadd|ldapmodify|ldapdelete|ldapwhoami|ldappasswd", "-w ?"),
    _command(
        "curl|http|https|etcdctl",
        rf"(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =]|-a |--auth[ =])[\"']?{_USER}:",
        _is_given,
    ),
    _command("smbclient|rpcclient", rf"-U ?[\"']?{_USER}%"),
    _command("sqlplus|expdp|impdp|rman", r"\w{1,64}+/(?=[^\s@]{1,64}+(?:@|\s|\Z))"),
    _command("htpasswd", r"-[a-zA-Z]{0,4}b[a-zA-Z]{0,4} (?:\S{1,100}+ ){1,2}"),
    _command("rabbitmqctl", rf"(?:add_user|change_password) {_USER} "),
    _command("ConvertTo-SecureString", "(?:-String )?(?=[\"'])", _is_given),
    _syntax("command", "net user", rf"\bnet user {_USER} {_VALUE}"),
    _syntax("command", "net use ", rf"\bnet use [^\n]{{0,200}}?/user:\S{{1,100}}+ (?!/){_VALUE}"),
    _syntax("command", "net use ", rf"\bnet use (?:\S{{1,2}} )?\\\\\S{{1,200}}+ (?!/){_VALUE}"),
    _syntax("command", " -p", rf"\s(?:-u|--user(?:name)?)[ =]?{_USER} -p ?{_VALUE}", looks_random),
    _syntax(
        "command",
        "chpasswd|-stdin|sudo -s",
        rf"\b(?:echo|printf) (?:-n )?(?:[\"']?{_USER}:)?{_VALUE}[\"']? ?\|[^\n|]{{0,120}}?(?:chpasswd|-stdin|sudo -S)",
    ),
    _syntax("command", "machine|login", rf"\blogin\s{{1,20}}+\S{{1,64}}+\s{{1,20}}+password[ \t]{{1,20}}+{_VALUE}"),
    _syntax(
        "sql", "identified", rf"\bidentified\s+(?:with \S{{1,40}} )?by\s+(?:password )?(?=['\"]){_VALUE}", _is_given
    ),
    _syntax("sql", "identified by", rf"\b(?:user|to) \S{{1,64}}+\s++identified by {_VALUE}"),
    _syntax(
        "sql",
        "create |alter |set password",
        r"\b(?:(?:create|alter) (?:user|role|login)\b[^;']{1,120}?(?:'[^';]{0,64}+'[^;']{1,60}?){0,2}?\bpassword"
        rf"|set password(?: for \S{{1,80}})? ?=(?: ?password)?)[ =(]{{0,3}}N?(?='){_VALUE}",
        _is_given,
    ),
    _syntax("url", "://", r"://[^\s:/@\"']{0,64}+:(?P<password>[^\s/@\"']{1,200}+)@[\w\[<{$]"),
    _syntax("code", "login|auth|credential", rf"{_SIGNS_IN}(?:{_ARGUMENT}, ?){{1,2}}{_QUOTED}\s?\)", looks_random),
    _syntax("code", "password_hash", rf"{_QUOTED} ?\| ?password_hash\b"),
    _syntax("markup", "</", r"pass(?:word|wd|phrase)>(?P<element>[^\s<>]{1,200}+)</[\w:.-]{0,40}?pass", _is_given),
)


def find(text: str) -> Iterator[Span]:
    lowered = text.lower()
    for kind, words, pattern, accepts in _SYNTAXES:
        if any(map(lowered.__contains__, words)):
            for found in pattern.finditer(text):
                yield from _accepted(kind, found, accepts)
    if _PASSWORD_HINT.search(lowered):
        yield from _behind_labels(text, _PASSWORD_LABEL, "password-field", _password_test)
    if _KEY_HINT.search(lowered):
        yield from _behind_labels(text, _KEY_LABEL, "named-key", _key_test)


_Test = Callable[[str], bool]


def _behind_labels(
    text: str, labels: re.Pattern[str], kind: str, test_for: Callable[[str, bool], _Test | None]
) -> Iterator[Span]:
    is_labelled = False
    for label in labels.finditer(text):
        is_labelled = True
        assigned = _ASSIGNS.match(text, label.end())
        if (found := assigned or _FOLLOWS.match(text, label.end())) and (
            accepts := test_for(before(text, label.start(), 80), bool(assigned))
        ):
            yield from _accepted(kind, found, accepts)
    for label, start, end in in_columns(labels, text) if is_labelled else ():
        accepts = test_for(label.string[: label.start()], True)
        if accepts and end - start <= 200 and " " not in text[start:end] and accepts(text[start:end]):
            yield Span(kind, start, end)


def _password_test(context: str, is_assigned: bool) -> _Test | None:
    if ends_in_arn(context) or _NOT_AN_OPTION_FOR_A_VALUE.search(context):
        return None
    return _is_password if is_assigned or _OPTION_BEFORE.search(context[-40:]) else looks_random


def _key_test(context: str, is_assigned: bool) -> _Test | None:
    if _NOT_A_CREDENTIAL.search(context[-20:]) or ends_in_arn(context):
        return None
    return _is_key_or_random if is_assigned or _OPTION_BEFORE.search(context[-40:]) else _is_key


def _is_key_or_random(value: str) -> bool:
    """A key that someone chose may be as short as a password."""
    return _is_key(value) or (looks_random(value) and bool(_MIXED.fullmatch(value)))


def _is_key(value: str) -> bool:
    """A name such as `deploy-token-2024` has few changes between letters and digits, or between cases."""
    changes = len(re.findall(r"[0-9][A-Za-z]|[A-Za-z][0-9]|[a-z][A-Z](?![a-z]{2})", value))
    return bool(_KEY.fullmatch(value)) and changes >= 4 and not is_placeholder(value) and not is_technical(value)


def _accepted(kind: str, found: re.Match[str], accepts: _Test) -> Iterator[Span]:
    """Each pattern's last group is the value. An unquoted one ends before the sentence's punctuation."""
    group = found.lastgroup or 0
    start, value = found.start(group), found[group]
    if group == "bare" and not is_placeholder(value):
        value = re.split(r"[;&,](?=[\w ]{1,20}=)|\]\]>|&(?:#x?[0-9]+|quot|amp|[lg]t);", value)[0].rstrip(_TRAILING)
    if value and accepts(value):
        yield Span(kind, start, start + len(value))
