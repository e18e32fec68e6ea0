"""Heading paths, front matter, blocks over the limit, and the parts of a large document."""

import random
import re
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bondgate.text.documents import Defaults, part_title, read_items, read_parts, whole_title
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.items import StateItem
from bondgate_contracts.bonds.policy import require_acceptable, require_readable
from bondgate_policies.system.files import InputFile
from support.samples import fails, policy


def plain(text, name="a.md", **context):
    rules = policy(context=context)
    return read_items(InputFile(name, text.encode(), Reason.INVALID_CANDIDATE), rules, Defaults.of(rules))


def parts(text, name="a.md", rules=None, **context):
    rules = rules or policy(context=context)
    return read_parts(InputFile(name, text.encode(), Reason.INVALID_CANDIDATE), rules, Defaults.of(rules))


def titled(text, name="a.md", **context):
    return list(chain(*parts(text, name, **context)))


def texts(items):
    return [each.text for each in items]


either_way = pytest.mark.parametrize("read", [plain, titled])
PIERS = (
    "# North\n\nWindy.\n\n## Hours\n\nSix to ten.\n\n## Fares\n\nFree.\n\n# South\n\nCalm.\n\n## Hours\n\nSix to ten."
)


def test_a_titled_document_carries_whole_heading_paths():
    assert texts(titled("Intro.\n\nPiers\n=====\n\n### Deep\n\nOne.\n\n## Empty\n\n## Last\n\nTwo.\n\n### End")) == [
        "Intro.",
        "Piers\n=====\n\n### Deep\n\nOne.",
        "Piers\n=====\n\n## Empty",
        "Piers\n=====\n\n## Last\n\nTwo.",
        "Piers\n=====\n\n## Last\n\n### End",
    ]


def test_a_renamed_file_keeps_its_items():
    assert titled(PIERS, "a.md") == titled(PIERS, "other/b.mdx")


def test_a_plain_file_gets_parents_only_for_a_shared_heading():
    items = plain(PIERS)
    assert texts(items) == [
        "# North\n\nWindy.",
        "# North\n\n## Hours\n\nSix to ten.",
        "## Fares\n\nFree.",
        "# South\n\nCalm.",
        "# South\n\n## Hours\n\nSix to ten.",
    ]
    assert items[2] == plain("## Fares\n\nFree.")[0]
    assert items[4] == plain(PIERS.replace("Six to ten.", "Closed.", 1))[4]


def test_a_heading_is_shared_whatever_its_marks_and_no_parent_comes_twice():
    assert texts(plain("# A\n\nHours\n---\n\nOne.\n\n# B\n\n## Empty\n\n## Hours ##\n\nTwo.")) == [
        "# A\n\nHours\n---\n\nOne.",
        "## Empty\n\n# B\n\n## Hours ##\n\nTwo.",
    ]


def test_parents_that_tell_nothing_apart_are_not_added():
    assert texts(plain("# A\n\nOne.\n\n## Note\n\nTwo.\n\n## Note\n\nThree."))[1:] == [
        "## Note\n\nTwo.",
        "## Note\n\nThree.",
    ]


@either_way
@pytest.mark.parametrize(
    "matter",
    [
        "---\npier: north\n---",
        "---\n\npier: north\n\n---",
        "---\n# a remark\npier: north\ntags:\n- a\n  - b\n...",
        "---\n'the pier': north\n---",
        '---\n{\n  "pier": "north"\n}\n---',
        "---\n  pier: north\n---",
        '+++\n# a remark\n\n[pier]\nside = "north"\n+++',
    ],
)
@pytest.mark.parametrize("start", ["", "\ufeff", "\n\n"])
def test_front_matter_is_one_item_and_no_heading(read, matter, start):
    assert texts(read(f"{start}{matter}\nBoard early.\n")) == [matter, "Board early."]


def test_prose_between_rules_is_not_front_matter():
    assert texts(plain("---\n\n# Piers\n\nNote: windy.\n\nBoard early.\n\n---\n\nPay.")) == [
        "# Piers\n\nNote: windy.",
        "# Piers\n\nBoard early.",
        "# Piers\n\nPay.",
    ]


@either_way
@pytest.mark.parametrize("depth", [12, 33, 90])
def test_a_deep_list_ends_where_it_ends(read, depth):
    nested = "\n".join("  " * level + "- x" for level in range(depth))
    assert texts(read(f"{nested}\n\n# Next\n\nText.")) == [nested, "# Next\n\nText."]


ROWS = [f"| pier {number} | leaves at {number * 7} |" for number in range(300)]
ENTRIES = [f"- pier {number}\n  - leaves at {number * 7}\n\n  and returns" for number in range(300)]
LINES = [f"    moor({number})" for number in range(300)]
SENTENCES = [f"Ferry {number} leaves at dawn." for number in range(300)]
LONG = {
    "table": ("| a | b |\n|---|---|\n", ROWS, "\n", ""),
    "list": ("", ENTRIES, "\n", ""),
    "fence": ("~~~~python\n", LINES, "\n", "\n~~~~"),
    "indented code": ("", LINES, "\n", ""),
    "quotation": ("", [f"> {each}" for each in SENTENCES], "\n", ""),
    "lines": ("", SENTENCES, "\n", ""),
    "sentences": ("", SENTENCES, " ", ""),
    "words": ("", [f"w{number}" for number in range(900)], " ", ""),
    "Japanese": ("", [f"船{number}は朝に出ます。" for number in range(300)], "", ""),
    "no spaces": ("", [chr(0x4E00 + number) for number in range(3000)], "", ""),
}


@either_way
@pytest.mark.parametrize("kind", LONG)
def test_a_long_block_is_cut_between_its_units_with_its_frame_repeated(read, kind):
    before, units, joint, after = LONG[kind]
    found = texts(read(f"# Times\n\n{before}{joint.join(units)}{after}", max_item_chars=400))
    before = f"# Times\n\n{before}"
    assert all(len(each) <= 400 and each.startswith(before) and each.endswith(after) for each in found)
    bodies = [each.removeprefix(before).removesuffix(after) for each in found]
    assert joint.join(bodies) == joint.join(units)
    assert all(each.startswith(tuple(units)) and each.endswith(tuple(units)) for each in bodies)
    assert len(found) < len(units) / 3


@pytest.mark.parametrize("kind", ["table", "list", "fence", "sentences"])
def test_an_edit_in_a_long_block_changes_only_the_pieces_near_it(kind):
    before, units, joint, after = LONG[kind]

    def ids(units):
        return {each.id for each in titled(before + joint.join(units) + after, max_item_chars=1000)}

    old, changed = ids(units), []
    for at in range(0, 300, 30):
        other = re.sub(r"\d+", "1234", units[at])
        for edit in ([], [other], [other, units[at]]):
            changed.append(len(ids(units[:at] + edit + units[at + 1 :]) - old))
    assert max(changed) <= 4
    assert changed.count(1) > 0.8 * len(changed)


def test_the_limit_counts_the_headings_and_is_exact():
    text = "# A\n\n## B\n\nOne two. Three four."
    assert texts(titled(text, max_item_chars=len(text))) == [text]
    assert texts(titled(text, max_item_chars=len(text) - 1)) == [
        "# A\n\n## B\n\nOne two.",
        "# A\n\n## B\n\nThree four.",
    ]
    assert texts(plain(text, max_item_chars=len(text) - 1)) == ["# A", "## B\n\nOne two. Three four."]


def test_identical_rows_do_not_become_an_item_each():
    assert len(plain("| a |\n|---|\n" + "| same |\n" * 5000, max_item_chars=2000)) < 70


def test_a_long_entry_is_cut_between_its_inner_blocks():
    fences = [f"  ```\n  moor({number})\n\n  leave()\n  ```" for number in range(40)]
    found = texts(plain("- Steps\n\n" + "\n\n".join(fences), max_item_chars=200))
    assert all(any(fence in each for each in found) for fence in fences)


def test_an_unclosed_fence_is_closed_in_each_piece():
    found = texts(plain("```\n" + "\n".join(LINES), max_item_chars=400))
    assert [line for each in found for line in each.split("\n")[1:-1]] == LINES


@either_way
def test_a_long_run_of_plain_text_is_cut(read):
    found = texts(read("\n".join(SENTENCES), "a.txt", max_item_chars=300))
    assert ("\n".join(found), max(map(len, found)) <= 300) == ("\n".join(SENTENCES), True)


def test_a_private_key_is_never_cut():
    label = "PRIVATE " + "KEY-----"
    key = "\n".join([f"-----BEGIN {label}", *(f"{number:064}" for number in range(20)), f"-----END {label}"])
    found = texts(plain("\n".join(["```", *LINES, key, *LINES, "```"]), max_item_chars=500))
    assert [each for each in found if len(each) > 500] == [f"```\n{key}\n```"]


@either_way
@pytest.mark.parametrize("name", ["a.md", "a.txt"])
@pytest.mark.parametrize(
    ("kind", "headers", "line_end", "indent"),
    [
        ("PGP PRIVATE {} BLOCK", [""], "\n", ""),
        ("PGP PRIVATE {} BLOCK", ["Comment: Made for the pier", ""], "\r\n", "  "),
        ("PGP PRIVATE {} BLOCK", ["Version: 1", "Charset: UTF-8", "Hash: SHA256", "MessageID: 7", ""], "\n", ""),
        ("RSA PRIVATE {}", ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-256-CBC,00", ""], "\n", ""),
        ("PRIVATE {}", [], "\n\n", ""),
    ],
)
def test_a_private_key_is_not_cut_at_its_blank_lines(read, name, kind, headers, line_end, indent):
    label, body = kind.format("KEY"), [f"{number:064}" for number in range(20)]
    lines = [f"-----BEGIN {label}-----", *headers, *body, "AA==", f"-----END {label}-----"]
    key = line_end.join(indent + each if each else "" for each in lines)
    found = texts(read(f"Before.\n\n{key}\n\nAfter\n", name, max_item_chars=500))
    assert [each.split() for each in found] == [["Before."], key.split(), ["After"]]


def test_prose_about_a_private_key_is_cut_as_any_other():
    paragraphs = ["It starts with -----BEGIN PRIVATE " + "KEY-----", "Keep it safe.", "It ends with -----END."]
    assert texts(plain("\n\n".join(paragraphs))) == paragraphs


@either_way
def test_what_cannot_be_cut_is_left_to_the_policy_or_refused_with_its_line(read):
    assert texts(read("One.\n" + "x" * 200 + "\nTwo.", max_item_chars=100)) == ["One.", "x" * 200, "Two."]
    with fails("too_large", "a.md, line 4: .* no place to cut"):
        read("```\none\ntwo\n" + "x" * 10_001 + "\n```")
    with fails("too_large", "a.md, line 3: .* shorten its headings"):
        read("# " + "long " * 2001 + "\n\nText.")


MARKUP = ["# ", "## ", "- ", "  ", "> ", "```", "---", "|", "|-|", "\n", "\n\n", ". ", " ", "\u00a0", "\t", "word"]


@settings(deadline=None)
@given(st.lists(st.sampled_from(MARKUP), max_size=80), st.integers(1, 60), st.sampled_from([plain, titled]))
def test_no_word_is_lost(markup, limit, read):
    text = "".join(f"w{at}w" if each == "word" else each for at, each in enumerate([*markup, "word"]))
    found = texts(read(text, max_item_chars=limit))
    assert set(re.findall(r"w\d+w", "\n".join(found))) == set(re.findall(r"w\d+w", text))


def manual(sections=300):
    chance = random.Random(1)
    return [
        f"## Pier {pier}\n\n" + "".join(f"Rule {pier}.{rule}.\n\n" for rule in range(chance.randint(1, 9)))
        for pier in range(sections)
    ]


def first_headings(document):
    return [part[0].text.partition("\n")[0] for part in document]


def test_a_large_document_is_divided_between_sections():
    text = "".join(manual())
    document = parts(text)
    assert len(document) > 2
    assert all(len(part) <= 500 and part[0].text.endswith(".0.") for part in document)
    assert [each.text.partition("\n\n")[2] for each in chain(*document)] == re.findall("Rule.*", text)


def test_a_document_that_fits_is_one_part():
    assert [len(parts("".join(f"Rule {n}.\n\n" for n in range(count)))) for count in (500, 501)] == [1, 2]


def test_an_edit_rarely_moves_the_boundary_of_a_part():
    sections = manual()
    old = first_headings(parts("".join(sections)))
    edited = ["".join([*sections[: at + 1], "A new rule.\n\n", *sections[at + 1 :]]) for at in range(0, 300, 15)]
    assert sum(first_headings(parts(each)) != old for each in edited) <= 2


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
def test_each_part_fits_the_policy(name):
    rules = policy(context={"max_items": 20}, tools=[{"name": "context_read", "allow": True, "max_bytes": 3000}])
    document = parts("# One section\n\n" + "".join(f"{'船' * (n % 70)} {n}\n\n" for n in range(400)), name, rules)
    for part in document:
        require_acceptable(part, rules)
        require_readable([*map(StateItem.of, part)], rules)
    assert len({each.id for each in chain(*document)}) == 400 + (name == "a.txt")


def test_each_part_fits_a_candidate(monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATE_BYTES_MAX", 2000)
    assert len(parts("".join(manual(20)))) > 4


def test_an_item_that_no_read_could_return_is_refused():
    with fails("too_large", "a.md: .* lets context_read return 100"):
        parts("word " * 50, rules=policy(tools=[{"name": "context_read", "allow": True, "max_bytes": 100}]))


def test_a_structured_file_is_one_part():
    assert parts('["One.", "Two."]', "a.json") == [plain('["One.", "Two."]', "a.json")]
    with fails("too_many_items", "allows 1"):
        parts('["One.", "Two."]', "a.json", max_items=1)


def test_part_titles():
    titles = [part_title("a (part 1)", number) for number in (1, 2, 10)]
    assert titles == ["a (part 1)", "a (part 1) (part 2)", "a (part 1) (part 10)"]
    assert set(map(whole_title, titles)) == {"a (part 1)"}


@either_way
@pytest.mark.parametrize(
    ("unit", "times", "reason", "message"),
    [
        ("a\n\n", 5_000_000, "too_many_items", "10,000,000 lines"),
        ("- a\r", 4_000_000, "too_many_items", "4,000,000 lines"),
        ("#\n", 400_000, "too_many_items", "more than 40,000 blocks"),
        ("a\n\n", 20_001, "too_many_items", "at least"),
        ("a ", 5_000_000, "too_large", "more than 500,000 words"),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_flood_is_refused(read, unit, times, reason, message):
    with fails(reason, f"a.md: .*{message}"):
        read(unit * times)


@pytest.mark.parametrize(
    "text", ["- a\n" * 999, "|a" * 999 + "\n" + "|-" * 999, "> ```\na\n" * 99, ">>>>>>>>a\n" * 200]
)
def test_the_work_of_parsing_is_bounded(monkeypatch, text):
    monkeypatch.setattr(limits, "MARKDOWN_STEPS_MAX", 500)
    with fails("too_large", "a.md: too many lines, list entries and table cells"):
        titled(text)


def test_repeated_headings_cannot_blow_a_document_up():
    with fails("too_large", "with their headings"):
        titled("# " + "x" * 8000 + "\n\n" + "a\n\n" * 3000)
