"""Tell a secret from what else stands where one could: a placeholder, a variable, or a technical term."""

import re
from itertools import pairwise
from typing import Final

# These words make a placeholder by themselves. With a digit, as in "Password1", they are a weak password.
_PLACEHOLDER_WORD: Final = (
    r"pass(?:word|wd|phrase)?|pwd?|secret|token|key|api|auth|access|user(?:name)?|db|database|my|your|the|some|new|old"
    r"|a|x|here|goes|value|string|str|change|replace|insert|enter|put|me|this|it|sample|dummy|fake|foo|bar|placeholder"
    r"|hidden|masked|removed|omitted|none|null|nil|true|false|todo|tbd|required|optional|unset|empty"
)
_PLACEHOLDER: Final = re.compile(
    rf"(?:(?:{_PLACEHOLDER_WORD})[\\_ .-]{{0,2}}){{1,5}}"
    r"|[*x•#._?-]+|<[a-z][^<>]*>|\[[a-z _-]+\]|\{[a-z_. ]+\}|%\w+%|(?:\$[{(]|\{\{|\{%|%\(|#\{|<%).*"
    r"|(?-i:\$[A-Z_][A-Z0-9_]*|\$[a-z_][a-z_:.]*[0-9]?|\$env:\w+)"
    r"|(?-i:(?:[A-Z]+[0-9]?_)+(?:PASSWORD|PASS|PWD|SECRET|TOKEN|KEY))|your[a-z_-]*|[a-z_-]*[_-]here",
    re.IGNORECASE | re.DOTALL,
)
_ELIDED: Final = re.compile(r"example|xxxx|redacted|\.\.\.|…|\*\*\*\*|^your[_-]", re.IGNORECASE)
_LONGEST_PLACEHOLDER: Final = 80

_TERM: Final = (
    r"(?:sha|md|aes|rsa|rc|des|utf|iso|rfc|cve|fips|nist|sp|pkcs|x\.?|base|crc|tls|ssl|ntlm|snmp|oauth|ipv|wpa|pbkdf"
    r"|blake|argon|chacha|poly|hs|rs|latin|cp|ucs|int|uint|u?uid|scram|hmac|bcrypt|scrypt|type)"
    r"[_-]?v?[0-9]{1,5}(?:id?|[bds]|sum|url|crypt)?|ed25519|ed448|win(?:32|64)"
    r"|[0-9]{1,4}\+?-?(?:bits?|bytes?|char(?:acter)?s?|digits?|letters?|words?|days?|hours?|min(?:ute)?s?|factor)"
    r"|1password|[23]fa|3des|k8s|s3|ec2|auth0"
)
_WORDS_AROUND_TERM: Final = rf"(?:(?:[a-z]{{2,12}}|[0-9]{{1,2}})[/_-]){{0,2}}(?:{_TERM})"
_TECHNICAL: Final = re.compile(
    rf"{_WORDS_AROUND_TERM}(?:[/_+-](?:{_TERM}|[a-z]{{2,12}}|[0-9]{{1,5}})){{0,4}}"
    r"|[0-9]{1,3}(?:-|\.\.|-to-)[0-9]{1,3}|v?[0-9]{1,3}(?:\.[0-9]{1,3}){1,3}|[0-9]{10}\.[0-9]+"
    r"|[a-z]{2}-(?:north|south|east|west|central){1,2}-[0-9]|[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9:.Z+-]+)?"
    r"|(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-f:]{2,39}\]|localhost|(?:[a-z0-9-]+\.)+[a-z]{2,12}):[0-9]{2,5}(?:/\S*)?"
    r"|(?:[a-z]{2,12}://|arn:|~/|\.\.?/|/[a-z]{2,12}/|[a-z]:\\)\S*"
    r"|[\w/-]+\.(?:txt|ya?ml|json|conf|env|pem|key|py|md|html)",
    re.IGNORECASE,
)
# A number that is no part of a term makes a password of the words around it, as in "acme-prod-s3-8841".
_STRAY_NUMBER: Final = re.compile(rf"(?:[a-z]+[_-])+(?:{_TERM})(?:[_-][a-z]+)*[_-][0-9]{{4,5}}", re.IGNORECASE)
_CODE: Final = re.compile(r"[A-Za-z_][\w.]*(?:[(\[].*|\.[a-z_]{2,}[0-9]?)|(?:[a-z]+[0-9]{0,2}_)+[a-z]+[0-9]?")
_NUMBER_WITH_COUNTER: Final = re.compile("[0-9](?:文字|[位桁个個日天回次年分]|[ヶかカ]月|時間|小时)")
_ARN_BEFORE: Final = re.compile(r"\barn:[^\s\"',;&<>=|]*\Z")
_WORD_WITH_NUMBER: Final = re.compile(r"[A-Z]?[a-z]+(?:[A-Z][a-z]{2,})*[0-9]{1,2}|[A-Z]+-[0-9]+")


def is_placeholder(value: str) -> bool:
    return len(value) <= _LONGEST_PLACEHOLDER and bool(_PLACEHOLDER.fullmatch(value) or _ELIDED.search(value))


def is_technical(value: str) -> bool:
    """Whether this says something about a password: an algorithm, a length, a date, a server, or where it is kept."""
    return (
        len(value) <= 2 * _LONGEST_PLACEHOLDER
        and bool(_TECHNICAL.fullmatch(value))
        and not _STRAY_NUMBER.fullmatch(value)
    )


def is_prose(value: str) -> bool:
    """Chinese and Japanese have no spaces, so a label is often followed by a sentence about a length or a period."""
    return bool(_NUMBER_WITH_COUNTER.search(value)) and not re.search("[!-~]{6}", value)


def ends_in_arn(context: str) -> bool:
    """What follows is then part of an AWS resource's id, as in `arn:aws:secretsmanager:...:secret:NAME`."""
    return bool(_ARN_BEFORE.search(context))


def could_be_password(value: str) -> bool:
    """The test for a value behind a label. A plain word there is more often a description or a variable."""
    if len(value) < 6 or is_placeholder(value) or is_technical(value) or _CODE.fullmatch(value) or is_prose(value):
        return False
    return bool(re.search(r"[0-9]|[A-Za-z][!@#$%^&*]+[A-Za-z]", value)) or _has_random_case(value)


def looks_random(value: str) -> bool:
    """The stricter test, for a value that only follows a label or an option which may mean something else."""
    if len(value) < 8 or not could_be_password(value) or not re.search("[A-Za-z].*[A-Za-z]", value):
        return False
    return not re.search(r"[/:=<>(){}\[\]]|-[a-z]+-|\.[a-z]", value) and not _is_common_name(value)


def _is_common_name(value: str) -> bool:
    """Such as `python3` or `ISSUE-42`."""
    return bool(_WORD_WITH_NUMBER.fullmatch(value)) and (value.islower() or "-" in value)


def _has_random_case(value: str) -> bool:
    """In camelCase, most letters have the case of their neighbour."""
    changes = sum(one.islower() and other.isupper() for one, other in pairwise(value))
    return value.isalpha() and changes >= 3 and changes * 5 > len(value)
