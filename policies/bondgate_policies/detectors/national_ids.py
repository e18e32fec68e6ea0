"""Detect national identity, social security, tax and passport numbers, by their label or by a distinctive format."""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import Final

from bondgate_policies.detectors.labels import ID_WORD_BEFORE, Label, labelled
from bondgate_policies.detectors.spans import Span, before

_KIND: Final = "national_id"

# Behind these, any number of the right size counts: a mistyped id still identifies someone.
_PLAIN_LABELS: Final = (
    r"ssns?|ss#|social[ _-]?(?:security|insurance)|national[ _-]?(?:id|identity|identification|insurance|registry)"
    r"(?:[ _-]?card)?|(?:personal|citizen|resident|government|taxpayer)[ _-]?(?:id|identity|identification)(?: code)?"
    r"|(?:identity|id) card|passport|driv(?:er'?s?|ing)[ _-]?licen[cs]e|tax[ _-]?file|(?:nhs|ni|medicare)(?= n[uo])"
    r"|nino|itin|aadhaa?r(?: card)?|pesel|curp|nric|hkid|cnic|personnummer|f[øo]dselsnummer|henkil[öo]tunnus|kennitala"
    r"|burgerservicenummer|rijksregisternummer|codice[ _]?fiscale|s[ée]curit[ée] sociale|t\.?c\.? kimlik"
    r"|steuer-?(?:id|identifikationsnummer)|personalausweis(?:nummer)?|reisepass|passeport|pasaporte"
    r"|sozialversicherungs(?:nummer|nr)|rodné číslo|снилс|паспорт|身份证|身分證|マイナンバー|個人番号|주민등록"
)
# These are also other words, so the number must pass the check of one of these python-stdnum modules.
_CHECKED_LABELS: Final = {
    "ahv": "ch.ssn",
    "avs": "ch.ssn",
    "bsn": "nl.bsn",
    "cnp": "ro.cnp",
    "cpf": "br.cpf",
    "cpr": "dk.cpr",
    "cuil": "ar.cuit",
    "dni": "es.dni ar.dni",
    "hetu": "fi.hetu",
    "idnr": "de.idnr",
    "insee": "fr.nir",
    "nhs": "gb.nhs",
    "nie": "es.nie",
    "nif": "es.nif pt.nif",
    "nik": "id.nik",
    "nir": "fr.nir",
    "oib": "hr.oib",
    "pan": "in_.pan",
    "pps": "ie.pps",
    "ppsn": "ie.pps",
    "rrn": "kr.rrn",
    "rut": "cl.rut",
    "sin": "ca.sin",
    "tax id": "us.ssn us.itin de.idnr",
    "tckn": "tr.tckimlik",
    "tfn": "au.tfn",
    "tin": "us.ssn us.itin de.idnr",
    "инн": "ru.inn",
}
_LABEL: Final = Label(f"{_PLAIN_LABELS}|{'|'.join(_CHECKED_LABELS)}".replace("tax id", "tax[ _-]?id"))
# Groups of capitals and digits. A later group of letters alone is a check letter.
_NUMBER: Final = re.compile(
    r"(?:[A-Z]{1,3}[ -])?(?=[A-Z]{0,6}[0-9])[0-9A-Z]{1,18}+(?:[ ./+-][A-Z]?[0-9][0-9A-Z]{0,11}+){0,6}+"
    r"(?:[ -][A-DK](?! [a-z])|\([0-9A]\))?(?![0-9A-Za-z])"
)
_NOT_A_NUMBER: Final = re.compile(
    r"[0-9]{4}([./-])[0-9]{2}\1[0-9]{2}|[0-9]{2}([./-])[0-9]{2}\2[0-9]{4}|(?:19|20)[0-9]{2}[-/](?:19|20)?[0-9]{2}"
    r"|[0-9]{1,3}(?:\.[0-9]{1,2}){1,3}|[0X -]+|[9 -]+"
)
# Formats that need no label, each with its python-stdnum module.
_FORMATS: Final = {
    r"[0-9]{3}-[0-9]{2}-[0-9]{4}": "us.ssn us.itin",
    r"[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}": "br.cpf",
    r"756\.[0-9]{4}\.[0-9]{4}\.[0-9]{2}": "ch.ssn",
    r"[12] [0-9]{2} [0-9]{2} [0-9][0-9AB] [0-9]{3} [0-9]{3} [0-9]{2}": "fr.nir",
    r"[A-Z]{6}[0-9]{2}[A-Z][0-9]{2}[A-Z][0-9]{3}[A-Z]": "it.codicefiscale",
    r"[A-Z]{4}[0-9]{6}[HM][A-Z]{5}[0-9A-Z][0-9]": "mx.curp",
    r"[1-8][0-9]{5}(?:19|20)[0-9]{9}[0-9X]": "cn.ric",
    r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] [0-9]{2} [0-9]{2} [0-9]{2} [A-D]": "",  # British; it has no checksum.
}
_FORMATTED: Final = re.compile(rf"(?:{'|'.join(f'({each})' for each in _FORMATS)})(?![0-9A-Za-z_]|[./-][0-9A-Za-z])")
_FORMAT_START: Final = re.compile(r"[0-9A-Z](?<![0-9A-Za-z_/#=.-].)(?=[0-9A-Z .-]{10})")


def find(text: str) -> Iterator[Span]:
    for words, start in labelled(_LABEL, text):
        if number := _NUMBER.match(text, start):
            yield from _labelled_id(number, _CHECKED_LABELS.get(re.sub("^tax.?", "tax ", words[0].lower()), ""))
    for found in filter(None, (_FORMATTED.match(text, each.start()) for each in _FORMAT_START.finditer(text))):
        checks = list(_FORMATS.values())[(found.lastindex or 1) - 1]
        if not ID_WORD_BEFORE.search(before(text, found.start())) and _passes(found[0], checks):
            yield Span(_KIND, *found.span())


def _labelled_id(found: re.Match[str], checks: str) -> list[Span]:
    """Try the match with and without its last group, which may be an unrelated number."""
    for number in (found[0], found[0].rpartition(" ")[0]):
        size, digits = sum(map(str.isalnum, number)), sum(map(str.isdigit, number))
        if 7 <= size <= 20 and digits >= 4 and not _NOT_A_NUMBER.fullmatch(number) and _passes(number, checks):
            return [Span(_KIND, found.start(), found.start() + len(number))]
    return []


def _passes(number: str, checks: str) -> bool:
    return not checks or any(import_module(f"stdnum.{each}").is_valid(number) for each in checks.split())
