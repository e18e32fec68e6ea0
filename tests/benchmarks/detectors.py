"""Measures the detectors. `make bench-detectors` runs every part, and `--help` lists them."""

import argparse
import timeit
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.detector_corpora import labelled, ordinary_paragraphs
from bondgate_contracts.base.limits import ITEM_CHARS_MAX
from bondgate_contracts.bonds.policy import DetectRules
from bondgate_policies.detectors import FAILED, detect, names, warm
from support.detector_samples import HARD_KINDS, KINDS, catch_rates

RULES = DetectRules()
DENIED_MAX = 0.001
TARGETS = {"secret": 0.95, "card": 0.9, "phone": 0.9, "e-mail": 0.9, "IBAN": 0.9, "national id": 0.9}

PROSE_ITEM = (
    "The ferry scheduler retries a failed booking 3 times, then waits 30 seconds before it gives up. Version 2.4.1 "
    "moved the queue to port 8080, and the team agreed on 2024-03-18 to keep the old endpoint until the next release. "
    "Median latency fell from 120 ms to 85 ms after the cache was enabled for all."
)
LOG_ITEM = "2025-03-18T10:22:31.482Z INFO 10.4.12.7:8443 GET /v2/trips/8812345671 200 bytes=48213 in 0.042 s\n" * 3
ADVERSARIAL = [
    *["1", "1 ", "1.", "1-", "(1", "+1 ", "+49 1 ", "tel 099 999 999 99 "],
    *["4000 ", "card 4000 ", "DE00 ", "201-155-0123 ", "+49 1111 1111 1 ", "a" * 16 + ",", "099 999 999 99, "],
    *["@", "a@", "a@b.", "a@b.cd ", "ssh" + " -a" * 17 + " x y a@b.cd ", ".", "a.", "a", " "],
    *["\u200b", "a\u200b", "1\u200b", "\ufe0f", "😀\u200d", "\u05d0\u200f", "\x1b[", "\x1b[1", "\0", "\uff11"],
    *["password is ", "é password is a1b2c3d ", "PASSWORD=", "sk-", "secret=", "ignore all ", "you are ", "<|"],
    *["mysql ", "login -u a ", "curl -u ", "echo a ", "create user ", "identified ", "--password ", "<password>"],
    *["password for a ", "token ", "pwd\n", "password|\n", "ssn,", "ssn 1", "phone: 555 0123, ", "card,id\n1,2\n"],
    *["<tr><td>pwd", "pwd insert into a (", "pwd insert into a (b) values ('", 'pwd,"', "\u0627\u202a", "aB1"],
    *["login(a,", "'password_hash", "arn:secret:", "pwd=a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.1 ", "a\x92"],
]


def denials(arguments):
    """Only a reader can tell a right denial from a wrong one, so `--list` prints them."""
    totals, denied, kinds = Counter(), Counter(), Counter()
    for source, path, text in ordinary_paragraphs(arguments.part):
        findings = [each for each in detect(text, RULES) if getattr(RULES, each.detector) == "deny"]
        totals[source] += 1
        denied[source] += bool(findings)
        kinds.update(each.kind for each in findings[:1])
        if findings and arguments.list:
            first = findings[0]
            print(f"{first.kind} {Path(path).name}: {in_context(text, first.start, first.end)}")
    for source, total in totals.items():
        print(f"{denied[source]:5} of {total:6,} denied  {source}")
    print(f"{denied.total():5} of {totals.total():6,} denied  {denied.total() / totals.total():.3%}, rightly or not")
    print(f"By first finding: {dict(kinds.most_common())}. The target is under {DENIED_MAX:.1%} wrongly denied.")


def in_context(text, start, end):
    return ascii(f"{text[max(0, start - 50) : start]}[[{text[start:end][:60]}]]{text[end : end + 20]}")


def print_recall(samples, find, targets, lists_misses):
    """A value is found when findings cover all of its letters and digits, so that blacking them out leaves none."""
    totals, found, touched = Counter(), Counter(), Counter()
    for source, kind, text, start, end in samples:
        covered = {at for each in find(text) if each.kind != FAILED for at in range(each.start, each.end)}
        is_found = all(at in covered or not text[at].isalnum() for at in range(start, end))
        totals[kind, source] += 1
        found[kind, source] += is_found
        touched[kind, source] += not covered.isdisjoint(range(start, end))
        if lists_misses and not is_found:
            print(f"{kind}: {in_context(text, start, end)}")
    for (kind, source), total in sorted(totals.items()):
        rate = found[kind, source] / total
        verdict = "" if kind not in targets else f"{targets[kind]:.0%} {'holds' if rate >= targets[kind] else 'MISSED'}"
        counts = f"{found[kind, source]:5} of {total:5} {rate:7.1%}, {touched[kind, source]:5} at least in part"
        print(f"{kind:12} {source:9} {counts}  {verdict}")


def recall(arguments):
    samples = [each for each in labelled(arguments.part) if each.kind in TARGETS]
    print_recall(samples, lambda text: detect(text, RULES), TARGETS, arguments.list)


def marked_names(arguments):
    samples = [each for each in labelled(arguments.part) if each.kind in ("name", "address")]
    print_recall(samples, names.detect, {"name": 0.8}, arguments.list)
    manuals = [text for source, _, text in ordinary_paragraphs(arguments.part) if source != "UDHR"]
    marked = [(text, found[0]) for text in Random(1).sample(manuals, 1000) if (found := names.detect(text))]
    for text, first in marked if arguments.list else ():
        print(f"marked {first.kind}: {in_context(text, first.start, first.end)}")
    print(f"{len(marked)} of 1,000 paragraphs of the manuals are marked, rightly or not")
    for name, text in (("prose", PROSE_ITEM), ("prose", PROSE_ITEM * 33), ("punctuation", "." * 9990)):
        times = [timeit.timeit(partial(names.detect, f"{text} {number}"), number=1) for number in range(3)]
        print(f"{min(times) * 1e3:6.0f} ms  {name}, {len(text)} characters")


def catches(arguments):
    rates = catch_rates(KINDS, arguments.seed, arguments.samples)
    hard = catch_rates(HARD_KINDS, arguments.seed, arguments.samples)
    for name, rate in (rates | hard).items():
        print(f"{rate:7.1%}  {name}")
    for title, group in (("kinds with a rule", rates), ("kinds without", hard), ("kinds in all", rates | hard)):
        print(f"{len(group)} {title}: {mean(group.values()):.1%}")


def seconds(text, number):
    return min(timeit.repeat(lambda: detect(text, RULES), number=number, repeat=7)) / number


def speed(_arguments):
    for name, text in (("prose", PROSE_ITEM), ("prose, not ASCII", PROSE_ITEM[:-1] + "é"), ("log", LOG_ITEM)):
        print(f"{seconds(text, 500) * 1e6:6.0f} µs  {name}, {len(text)} characters")
    print("Milliseconds at a quarter of the limit and at the limit. Linear time gives a ratio near 4.")
    for unit in ADVERSARIAL:
        short, long = (seconds((unit * size)[:size], 1) * 1e3 for size in (ITEM_CHARS_MAX // 4, ITEM_CHARS_MAX))
        print(f"{short:6.2f} {long:6.2f}  x{long / short:.1f}  {unit!a}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, about in (
        (denials, "public text that the default modes deny"),
        (recall, "secrets and personal data in public text that are found"),
        (marked_names, "names and street addresses in public text that are marked"),
    ):
        command = commands.add_parser(run.__name__.replace("_", "-"), help=about)
        command.add_argument("--part", choices=["tune", "report"], default="report")
        command.add_argument("--list", action="store_true", help="print each denial or miss")
        command.set_defaults(run=run)
    command = commands.add_parser("catches", help="generated samples that are caught")
    command.add_argument("--seed", default="report")
    command.add_argument("--samples", type=int, default=200)
    command.set_defaults(run=catches)
    commands.add_parser("speed", help="time on ordinary and adversarial items").set_defaults(run=speed)
    arguments = parser.parse_args()
    warm()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
