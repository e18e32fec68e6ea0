"""Measures the search index: how often the answer is among the first hits, and how long a search takes.

The questions are model-labelled. Never edit them to suit a result, and tune with `--tuning-only`.
"""

import argparse
import time
from itertools import cycle, islice, product
from statistics import mean, median, quantiles

from benchmarks.retrieval_corpora import HANDBOOK, REFERENCE
from bondgate_workers.receiver.search_index import SearchIndex
from bondgate_workers.receiver.search_terms import split_headings

TARGET = 0.9
ITEMS_PER_DOCUMENT = 20
LARGE_INDEX_ITEMS = 20_000


def paragraph(item):
    return " ".join(split_headings(item.text)[1].split())


def answers_to(question, documents):
    """The paragraphs that the question's locators point to."""
    found = set()
    for answer in question["answers"]:
        paragraphs = {text for text in map(paragraph, documents[answer["file"]]) if answer["locator"] in text}
        if not paragraphs:
            raise SystemExit(f"No item of {answer['file']} holds {answer['locator']!r}")
        found |= paragraphs
    return found


def outcome(question, index, documents):
    """Whether the answer is first, among 5 and among 10, and whether its file is among 5.

    The manual repeats paragraphs word for word, and any copy of an answer counts.
    """
    answers, files = answers_to(question, documents), {answer["file"] for answer in question["answers"]}
    hits = [(key.partition(":")[2], position) for key, position in index.search(question["question"], 10, None)]
    right = [paragraph(documents[name][position]) in answers for name, position in hits]
    in_file = any(right[:5]) or any(name in files for name, _ in hits[:5])
    return any(right[:1]), any(right[:5]), any(right), in_file


def index_of(documents, copies):
    index = SearchIndex()
    for copy, (name, items) in product(range(copies), documents.items()):
        index.add(f"{copy}:{name}", name, items)
    return index


def print_quality(questions, documents, copies):
    index = index_of(documents, copies)
    outcomes = [(each["set"], outcome(each, index, documents)) for each in questions]
    print(f"{len(documents)} files x {copies}, {copies * sum(map(len, documents.values())):,} items")
    print(f"{'questions':10} {'count':>5} {'first':>7} {'in 5':>7} {'in 10':>7} {'file in 5':>10}  {TARGET:.0%} in 5")
    for name in [*sorted({name for name, _ in outcomes}), "all"]:
        chosen = [each for group, each in outcomes if name in (group, "all")]
        first, five, ten, file = map(mean, zip(*chosen, strict=True))
        verdict = "holds" if five >= TARGET else "MISSED"
        print(f"{name:10} {len(chosen):5} {first:7.1%} {five:7.1%} {ten:7.1%} {file:10.1%}  {verdict}")
    print()


def repeated(documents, count):
    """That many documents, cut from the manual, which starts again when it runs out."""
    stream = cycle((name, item) for name, items in documents.items() for item in items)
    batches = [list(islice(stream, ITEMS_PER_DOCUMENT)) for _ in range(count)]
    return {f"{number}/{batch[0][0]}": [item for _, item in batch] for number, batch in enumerate(batches)}


def milliseconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - start) * 1000


def print_speed(questions, documents):
    index = SearchIndex()
    adding = mean(milliseconds(index.add, name, name, items) for name, items in documents.items())
    times = [median(milliseconds(index.search, each["question"], 5, documents) for _ in range(5)) for each in questions]
    removing = [milliseconds(index.remove, name) for name in documents]
    print(
        f"{len(documents):5,} documents of {ITEMS_PER_DOCUMENT} items, in ms: a search {median(times):.2f} (median), "
        f"{quantiles(times, n=20)[-1]:.2f} (p95); adding a document {adding:.1f}; "
        f"removing one {median(removing):.1f} (median), {max(removing):.0f} (longest)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning-only", action="store_true", help="leave out the held-out questions")
    tuning_only = parser.parse_args().tuning_only
    for corpus in (REFERENCE, HANDBOOK):
        print(f"\n{corpus.name}\n")
        questions = [each for each in corpus.questions() if each["set"] == "tuning" or not tuning_only]
        documents = corpus.documents()
        for copies in (1, round(LARGE_INDEX_ITEMS / sum(map(len, documents.values())))):
            print_quality(questions, documents, copies)
        for count in (100, 1000):
            print_speed(questions, repeated(documents, count))


if __name__ == "__main__":
    main()
