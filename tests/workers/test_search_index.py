"""What the search index finds, in which order, and what it keeps."""

import gc
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bondgate_contracts.bonds.items import StateItem
from bondgate_workers.receiver.search_index import SCORED_ROWS_MAX, SHORTLIST_ROWS, SearchIndex
from bondgate_workers.receiver.search_terms import split_headings
from bondgate_workers.storage.full_text import FullTextTable

# BM25 needs a word to be in fewer than half of the items before it counts.
OTHERS = [f"Timetable {number} lists sailings." for number in range(10)]


def items(*texts):
    return [StateItem(f"i{number}", "fact", "general", text) for number, text in enumerate(texts)]


def index_of(**documents):
    index = SearchIndex()
    index.add("others", None, items(*OTHERS))
    for key, texts in documents.items():
        index.add(key, None, items(*texts))
    return index


def stored(index):
    return index._table.image()


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The worker retries failed bookings.", "retrying"),
        ("Rotate the certificate.", "CERTIFICATES"),
        ("Le café est fermé.", "cafe"),
        ("Le cafe est ouvert.", "CAFE\N{COMBINING ACUTE ACCENT}"),
        ("Die Straße ist gesperrt.", "STRASSE"),
        ("Prom z Łodzi.", "lodzi"),
        ("Ferries leave İstanbul.", "istanbul"),
        ("Khởi động lại máy chủ.", "dong"),
        ("Restart \uff2e\uff27\uff29\uff2e\uff38.", "nginx"),
        ("ｻｰﾊﾞｰを再起動する", "サーバー"),
        ("A con\N{SOFT HYPHEN}tainer.", "container"),
        ("Ferrybook™ is down.", "ferrybook"),
        ("Η βάση δεδομένων", "ΒΑΣΗ"),  # noqa: RUF001
        ("请先重启数据库服务器。", "数据库"),
        ("请先重启数据库服务器。", "重启"),
        ("请先重启数据库服务器。", "怎么重启服务器"),
        ("我的猫在睡觉。", "猫"),
        ("我的猫在睡觉。", "猫去哪里了"),
        ("请重启nginx服务。", "nginx"),
        ("証明書の鍵を更新してください。", "鍵"),
        ("証明書の鍵を更新してください。", "更新"),
        ("ログをかくにんする。", "ログ"),
        ("กรุณารีสตาร์ทเซิร์ฟเวอร์ก่อน", "เซิร์ฟเวอร์"),
        ("กินยาก่อนนอน", "ยา"),
        ("ดื่มน้ำทุกวัน", "น้ำ"),
        ("พบกัน ณ ท่าเรือ", "ณ"),
        ("서버를 다시 시작하세요.", "서버"),
        ("서버를 다시 시작하세요.", "서버는"),
        ("키를 교체하세요.", "키"),
        ("सभी किताबें यहाँ हैं।", "किताब"),
        ("फ़ाइल खोलें।", "फाइल"),
        ("أعد تشغيل الخادم.", "خادم"),
        ("هذا كِتَاب جديد", "كتاب"),
        ("Перезапустите серверы.", "Сервер"),
        ("Ёлка стоит.", "елка"),
        ("Raise `max_item_chars` first.", "max_item_chars"),
        ("Raise `max_item_chars` first.", "chars"),
        ("Pass --dry-run first.", "--dry-run"),
        ("Call app.foo.bar() twice.", "foo.bar"),
        ("Set peerDependenciesMeta.", "dependency"),
        ("Set peerDependenciesMeta.", "PEERDEPENDENCIESMETA"),
        ("Start the HTTPServer.", "server"),
        ("Delete the lockfile.", "lock file"),
        ("It fails with 503.", "503"),
        ("Checksum " + "ab12" * 40, "ab12" * 40),
    ],
)
def test_a_word_is_found_in_its_other_forms(text, query):
    assert index_of(doc=["Nothing here.", text]).search(query, 5, None) == [("doc", 1)]


@pytest.mark.parametrize(
    ("wanted", "other", "query"),
    [
        ("Raise max_item_chars to allow longer paragraphs.", "Chars, item, max.", "max_item_chars"),
        ("Pass --dry-run to see the changes first.", "Run it dry.", "--dry-run"),
        ("Pass dryRun to see the changes first.", "Run it dry.", "--dry-run"),
        ("Raise max_item_chars to allow longer paragraphs.", "Chars, item, max.", "maxItemChars"),
        ("It throws SocketReadTimeoutException.", "Read it.", "ReadTimeoutException"),
        ("The code is on github.", "Git is a hub.", "GitHub"),
        ("Call foo.bar when the queue is full.", "Bar foo.", "foo.bar"),
        ("明日は東京に行きます。", "京都の東。", "東京"),
        ("The ferry is late.", "The ferry is late, as the harbour office said in its long notice last week.", "ferry"),
        ("Drain the queue.", "Drain the tank.", "How should I drain a stuck queue?"),
        ("Failover takes a minute.", "How do I do what I do?", "How do I do a failover?"),
        ("Failover takes about a minute.", "Whether or not.", "Tell me whether failover is slow"),
        ("Old red green blue signing key.", "Signing old red green blue key.", "signing key"),
        ("# Failover\n\nWait a minute.", "# Failover drill rota\n\nWait.", "failover"),
    ],
)
def test_the_closer_match_is_first(wanted, other, query):
    assert index_of(doc=[other, wanted]).search(query, 1, None) == [("doc", 1)]


@pytest.mark.parametrize(("text", "query"), [("काम", "कम"), ("かぎ", "かき"), ("ข้าว", "ป่า"), ("concatenate", "cat")])
def test_another_word_is_not_found(text, query):
    index = index_of(doc=[text])
    assert index.search(text, 5, None) == [("doc", 0)]
    assert index.search(query, 5, None) == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Old logs are removed.", "deleting"),
        ("Restart the database.", "DB"),
        ("It was written twice.", "write"),
        ("Its behavior is odd.", "behaviour"),
        ("Disable the alarm.", "turn off"),
    ],
)
def test_a_word_is_found_by_its_synonym(text, query):
    assert index_of(doc=["Nothing here.", text]).search(query, 5, None) == [("doc", 1)]


def test_a_synonym_of_a_synonym_is_not_found():
    index = index_of(doc=["Uninstall it.", "Remove it."])
    assert index.search("remove", 5, None) == [("doc", 1), ("doc", 0)]
    assert index.search("erase", 5, None) == [("doc", 1)]


def test_a_word_comes_before_its_synonym_even_if_that_is_rarer():
    index = index_of(a=["Erase it."], b=[f"Delete berth {number}." for number in range(5)])
    assert [key for key, _ in index.search("delete", 10, None)] == [*"bbbbba"]


def test_a_synonym_ranks_an_item_that_another_word_found():
    index = index_of(a=["Paint the ferry."], b=["Erase the ferry."])
    assert index.search("delete ferry", 5, None) == [("b", 0), ("a", 0)]


def test_many_synonyms_of_one_word_count_for_less_than_a_second_word():
    index = index_of(a=["Delete, remove, erase, purge, discard, wipe, destroy."], b=["Delete the ferry."])
    assert index.search("delete ferry", 1, None) == [("b", 0)]


def test_synonyms_do_not_push_the_word_out_of_the_shortlist():
    long = "Delete " + "slowly " * 100
    index = index_of(a=[f"Erase {number}." for number in range(2 * SHORTLIST_ROWS)], b=[long])
    assert ("b", 0) in index.search("delete", SHORTLIST_ROWS, None)


def test_a_synonym_finds_only_the_documents_in_among():
    assert index_of(a=["Erase it."], b=["Wipe it."]).search("delete", 5, {"b"}) == [("b", 0)]


def test_the_title_finds_and_ranks_items():
    index = index_of()
    index.add("a", "runbooks/redis.md", items("Restart the server now."))
    index.add("b", "runbooks/postgres.md", items("Restart the server gently."))
    assert index.search("restart postgres", 5, None) == [("b", 0), ("a", 0)]
    assert index.search("redis", 5, None) == [("a", 0)]


@pytest.mark.parametrize(
    ("headings", "body"),
    [
        ("# One\n\n## Two", "\n\nText.\n\n# Later"),
        ("One\n===\n\nTwo\n---", "\n\nText."),
        ("# Alone", ""),
        ("", "#hashtag"),
        ("", "```sh\n# a comment\n```"),
        ("", "A list:\n- one"),
    ],
)
def test_only_leading_headings_are_the_heading_path(headings, body):
    assert split_headings(headings + body) == (headings, body)


def test_a_parent_heading_ranks_the_items_below_it():
    index = index_of(doc=["# Redis\n\n## Restart\n\nRun it.", "# Postgres\n\n## Restart\n\nRun it."])
    assert index.search("restart postgres", 5, None) == [("doc", 1), ("doc", 0)]


@pytest.mark.parametrize("ending", [":", ":**", "\N{FULLWIDTH COLON}"])
def test_an_item_is_found_by_the_words_that_introduce_it(ending):
    index = index_of(doc=[f"To drain the queue, run{ending}", "`mq flush`", "`mq start`"])
    assert index.search("drain queue", 5, None) == [("doc", 0), ("doc", 1)]


def test_a_colon_introduces_nothing_in_another_section_or_document():
    index = index_of(a=["# One\n\nDrain it:", "# Two\n\nWait.", "# Two\n\nDrain it again:"], b=["# Two\n\nRest."])
    assert sorted(index.search("drain", 5, None)) == [("a", 0), ("a", 2)]


def test_an_introduction_comes_after_a_statement():
    index = index_of(a=["Drain the queue:", "Wait."], b=["Drain the queue."])
    assert index.search("drain", 1, None) == [("b", 0)]


def test_the_item_that_opens_a_section_comes_before_later_ones():
    index = index_of(doc=["# One\n\nWait.", "# One\n\nDrain it.", "# Two\n\nDrain it."])
    assert index.search("drain", 5, None) == [("doc", 2), ("doc", 1)]


def test_the_rest_of_its_section_ranks_an_item():
    texts = ["# One\n\nRestart it.", "# Two\n\nRestart it.", "# Two\n\nPostgres is slow."]
    hits = index_of(doc=texts).search("restart postgres", 5, None)
    assert hits.index(("doc", 1)) < hits.index(("doc", 0))


def test_the_rest_of_its_document_ranks_an_item_but_does_not_find_it():
    index = index_of(a=["# One\n\nRestart it."], b=["# Two\n\nRestart it.", "# Three\n\nPostgres is slow.", "Wait."])
    assert index.search("restart postgres", 5, None) == [("b", 1), ("b", 0), ("a", 0)]


def test_a_long_item_that_holds_every_word_comes_before_a_short_one_that_does_not():
    index = index_of(a=["Drain."], b=["Queue."], c=["Drain " + "slowly " * 150 + "the queue."])
    assert index.search("drain queue", 1, None) == [("c", 0)]


def test_copies_do_not_fill_the_shortlist():
    index = index_of(a=["Ferry."] * 2 * SHORTLIST_ROWS, b=["The ferry is late again."])
    assert sorted(index.search("ferry", 2, None)) == [("a", 0), ("b", 0)]


@pytest.mark.parametrize(
    "query",
    [
        '"ferry',
        "ferry'; DROP TABLE passages; --",
        "NEAR(ferry harbour, 20)",
        "ferry*",
        "-ferry",
        "NOT ferry",
        "ferry AND submarine",
        "title: ferry",
        "nocolumn:ferry",
        "{title}: ^ferry +",
        "(ferry",
        "harbour\0ferry",
        "\ud800ferry\udfff",
        "ferry " + "x" * 994,
        "ferry " + "".join(map(chr, range(0x4E00, 0x4E00 + 994))),
    ],
    ids=lambda query: ascii(query[:30]),
)
def test_a_query_is_text(query):
    assert index_of(doc=["The ferry is late."]).search(query, 5, None) == [("doc", 0)]


@pytest.mark.parametrize("query", ["", " \n", "*", '""', "-", "\0", "\ud800", "🚢", "\u2139\ufe0f", "\u0301", "fer*"])
def test_a_query_without_a_known_word_has_no_hits(query):
    assert index_of(doc=['The ferry - "i" * 🚢 \u2139\ufe0f']).search(query, 5, None) == []


def test_a_long_query_of_known_words_has_hits():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 1000)))
    assert index_of(doc=[text]).search(text, 5, None) == [("doc", 0)]


def test_a_query_of_stop_words_has_hits():
    assert index_of(doc=["To be or not to be."]).search("to be", 5, None) == [("doc", 0)]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_can_be_added_searched_and_removed(text):
    index = SearchIndex()
    index.add("doc", text, items(f"{text} ferry"))
    assert index.search(text, 5, None) in ([], [("doc", 0)])
    assert index.search("ferry", 5, None) == [("doc", 0)]
    index.remove("doc")
    assert index.search(f"{text} ferry", 5, None) == []


def test_ties_do_not_depend_on_the_order_of_adding():
    texts = {key: [f"Ferry {key}1.", f"Ferry {key}2."] for key in "cab"}
    assert index_of(**texts).search("ferry", 3, None) == [("a", 0), ("a", 1), ("b", 0)]


def test_copies_of_a_hit_come_after_other_hits():
    index = index_of(a=["Ferry."], b=["Ferry."], c=["The ferry is late again."])
    assert index.search("ferry", 5, None) == [("a", 0), ("c", 0), ("b", 0)]
    assert index.search("ferry", 1, {"b", "c"}) == [("b", 0)]


@pytest.fixture(scope="module")
def large():
    """Every item holds `ferry`, and `late` is common too."""
    index = SearchIndex()
    for number in range(SCORED_ROWS_MAX):
        texts = [f"The ferry {number} is late.", f"Ferry {number} is late too.", *[f"A ferry {number} sails."] * 8]
        index.add(f"doc{number}", None, items(*texts))
    index.add("storm", None, items("Storm warning for each ferry.", "In a storm, a ferry is late."))
    index.add("last", None, items("A long notice about a ferry that sails.", "# Late ferries\n\nWait."))
    return index


@pytest.mark.parametrize("query", ["ferry", "late ferry", "ferry in a storm"])
def test_among_applies_before_any_limit(large, query):
    assert sorted(large.search(query, 5, {"last"})) == [("last", 0), ("last", 1)]
    assert large.search(query, 5, set()) == []


def test_common_words_add_to_a_rare_words_score(large):
    assert large.search("storm", 2, None) == [("storm", 0), ("storm", 1)]
    assert large.search("storm late", 2, None) == [("storm", 1), ("storm", 0)]


def test_common_words_fill_the_list_after_rare_ones(large):
    hits = large.search("storm ferry", 10, None)
    assert [key for key, _ in hits[:2]] == ["storm", "storm"]
    assert len(set(hits)) == 10


def test_only_common_words_find_the_section_named_after_them(large):
    assert large.search("late ferry", 1, None) == [("last", 1)]


@pytest.mark.parametrize("query", ["ferry", "late ferry", "Is the ferry late in a storm?"])
def test_common_words_do_not_make_it_score_every_row(large, query, monkeypatch):
    scored, scores = [], FullTextTable.scores
    monkeypatch.setattr(FullTextTable, "scores", lambda *given: scored.append(scores(*given)) or scored[-1])
    assert len(large.search(query, 5, None)) == 5
    assert 0 < sum(map(len, scored)) < 2 * SCORED_ROWS_MAX


@pytest.mark.parametrize("limit", [0, 1, SCORED_ROWS_MAX + 1])
def test_the_limit_is_the_number_of_hits(large, limit):
    assert len(large.search("ferry", limit, None)) == limit


def test_adding_a_key_again_replaces_its_document():
    index = index_of(doc=["Old ferry.", "Old harbour."])
    index.add("doc", None, items("New ferry."))
    assert index.search("old", 5, None) == []
    assert index.search("ferry", 5, None) == [("doc", 0)]


def test_keys_follow_adding_and_removing():
    index = index_of(doc=["Ferry."], empty=[])
    assert index.keys() == {"others", "doc", "empty"}
    for key in ("doc", "doc", "empty", "unknown"):
        index.remove(key)
    assert index.keys() == {"others"}
    assert index.search("ferry", 5, None) == []
    assert len(index.search("timetable", 20, None)) == len(OTHERS)


def test_removed_words_leave_the_database():
    index = index_of()
    index.add("doc", "zanzibar", items(*["# Quokka\n\nWombat:"] * 5))
    words = [b"anzibar", b"uokka", b"ombat"]  # FTS5 may share a term's first letter with the term before it.
    assert all(word in stored(index) for word in words)
    index.remove("doc")
    assert not any(word in stored(index) for word in words)


def test_memory_stays_flat_while_documents_come_and_go():
    index, chance = SearchIndex(), random.Random(1)

    def size_after(numbers):
        for number in numbers:
            texts = [" ".join(chance.randbytes(4).hex() for _ in range(10)) for _ in range(5)]
            index.add(f"doc{number}", f"title{number}", items(*texts))
            index.search(texts[0], 5, None)
            index.remove(f"doc{number - 20}")
        gc.collect()
        return len(stored(index)), tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = size_after(range(100)), size_after(range(100, 600))
    finally:
        tracemalloc.stop()
    assert late[0] < 1.5 * early[0]
    assert late[1] < 1.5 * early[1]


def test_the_database_and_its_temporary_tables_are_in_memory():
    connection = index_of()._table._connection
    assert {file for _, _, file in connection.execute("PRAGMA database_list")} == {""}
    assert connection.execute("PRAGMA journal_mode").fetchone() == ("memory",)
    assert connection.execute("PRAGMA temp_store").fetchone() == (2,)


def test_another_thread_may_use_it():
    index = index_of()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(index.add, "doc", None, items("Ferry.")).result()
        assert thread.submit(index.search, "ferry", 5, None).result() == [("doc", 0)]
