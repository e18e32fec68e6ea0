"""The public text that the detectors are measured on. It is fetched into the user's cache, and never committed.

There is a part to tune on and a part to report. Before you change a rule because of a failure in the part to report,
move that text to the part to tune on, and choose new text to report without reading it.
"""

import csv
import html
import json
import re
import tarfile
from functools import cache
from random import Random
from typing import NamedTuple

from benchmarks.detector_sources import PRESIDIO, REPORT_MANUALS, TUNING_MANUALS, UDHR
from support.detector_samples import ALPHANUMERIC, HEX, chars

SOURCES = {"tune": [*TUNING_MANUALS, UDHR], "report": REPORT_MANUALS}
MANUAL_FILE = re.compile(r".*(?:\.md|\.rst|/docs/.*\.txt)")
LISTS_PEOPLE = re.compile("licen[cs]e|copying|authors|notice|thanks|credits|contributors|maintainers", re.IGNORECASE)
# So that one long file does not decide the result.
PARAGRAPHS_PER_FILE = 15
# Where a manual tells its reader to put a secret: <password>, YOUR_API_KEY, mypassword, s3cr3t and the like.
SECRET_NAME = r"(?:pass(?:word|wd|phrase)|secret|token|(?:api|secret|access)[-_ ]?key)"
PLACEHOLDER = re.compile(
    rf"<(?:[a-z]+[-_ ]){{0,3}}{SECRET_NAME}>"
    rf"|(?<![\w$/.{{-])(?:(?:your|my)[-_]?(?:[a-z]+[-_])?{SECRET_NAME}|s3cr[3e]t|hunter2|changeme|p[a@]ssw0rd)"
    r"(?![\w/-]|\.\w|\s*[=:(]|\s*}})",
    re.IGNORECASE,
)
PRESIDIO_KINDS = {
    "CREDIT_CARD": "card",
    "PHONE_NUMBER": "phone",
    "EMAIL_ADDRESS": "e-mail",
    "IBAN_CODE": "IBAN",
    "US_SSN": "national id",
    "PERSON": "name",
    "STREET_ADDRESS": "address",
}
RECORD_KINDS = {
    "TelephoneNumber": "phone",
    "EmailAddress": "e-mail",
    "NationalID": "national id",
    "Password": "secret",
}
RECORD_FORMS = ["{}: {}", '"{}": "{}",', "| {} | {} |", "<{0}>{1}</{0}>"]


class Labelled(NamedTuple):
    """A text, and the place in it of something to find."""

    source: str
    kind: str
    text: str
    start: int
    end: int


def files_of(corpus, pattern):
    with tarfile.open(corpus.tarball()) as archive:
        wanted = (each for each in archive if each.isfile() and re.fullmatch(pattern, each.name))
        return {each.name: archive.extractfile(each).read().decode("utf-8-sig", "replace") for each in wanted}


@cache
def paragraphs(part):
    """Each file's paragraphs, as {(source, path): [text]}. One that recurs counts once, and for tuning if it can."""
    found = {}
    seen = {text for blocks in paragraphs("tune").values() for text in blocks} if part == "report" else set()
    for corpus in SOURCES[part]:
        for path, text in sorted(files_of(corpus, r".*\.html" if corpus is UDHR else MANUAL_FILE).items()):
            if corpus is UDHR:
                blocks = map(html.unescape, re.findall(r"<p>(.*?)</p>", text, re.DOTALL))
            else:
                blocks = [] if LISTS_PEOPLE.search(path) else re.split(r"\n\s*\n", text)
            found[corpus.name, path] = [
                each for each in dict.fromkeys(blocks) if len(each) <= 2000 and each not in seen
            ]
            seen.update(found[corpus.name, path])
    return found


def ordinary_paragraphs(part):
    """Yield (source, path, text). Nothing is left out for what it says, so some hold an address or a password."""
    for (source, path), blocks in paragraphs(part).items():
        long = [each for each in blocks if len(each) >= 40]
        for text in Random(path).sample(long, min(len(long), PARAGRAPHS_PER_FILE)):
            yield source, path, text


def secrets_in_manuals(part):
    """The manuals' own commands, settings and code, with a secret in place of the first placeholder."""
    passwords = [row["Password"] for row in people()]
    for blocks in paragraphs(part).values():
        for text in blocks:
            if (found := PLACEHOLDER.search(text)) and _stands_for_a_secret(found):
                random = Random(text)
                is_key = re.search("token|key", found[0], re.IGNORECASE)
                value = chars(random, 32, random.choice([HEX, ALPHANUMERIC])) if is_key else random.choice(passwords)
                filled = text[: found.start()] + value + text[found.end() :]
                yield Labelled("manuals", "secret", filled, found.start(), found.start() + len(value))


def _stands_for_a_secret(found):
    """It does not as an XML tag, as a word that a sentence quotes, or as the name in an AWS resource's id."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    is_quoted = before.endswith("`") and after.startswith("`")
    return not (f"</{found[0][1:]}" in after or is_quoted or re.search(r"arn:\S*\Z", before))


def presidio_sentences(part):
    """All sentences of one template lie in one part."""
    (text,) = files_of(PRESIDIO, r".*/data/synth_dataset_v2\.json").values()
    for each in json.loads(text):
        for span in each["spans"] if (each["template_id"] % 2 == 0) == (part == "report") else ():
            if kind := PRESIDIO_KINDS.get(span["entity_type"]):
                yield Labelled("Presidio", kind, each["full_text"], span["start_position"], span["end_position"])


@cache
def people():
    (text,) = files_of(PRESIDIO, r".*/raw_data/FakeNameGenerator\.com_3000\.csv").values()
    return list(csv.DictReader(text.splitlines()))


def record_fields(part):
    """Made-up people's values behind their column's name, as in YAML, JSON, a table or XML."""
    for number, row in enumerate(people()):
        for column, kind in RECORD_KINDS.items() if (number % 2 == 0) == (part == "report") else ():
            if (value := row[column].strip()) and "E+" not in value:  # A spreadsheet has rounded some numbers.
                text = RECORD_FORMS[number // 2 % len(RECORD_FORMS)].format(column, value)
                yield Labelled("records", kind, text, text.index(value), text.index(value) + len(value))


def labelled(part):
    return [*secrets_in_manuals(part), *presidio_sentences(part), *record_fields(part)]
