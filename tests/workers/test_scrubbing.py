"""SQLite leaves copies of a row behind when it moves the row. A scrub removes them."""

from contextlib import aclosing
from random import Random

from bondgate_workers.reviewer.worker import Reviewer
from bondgate_workers.runtime.config import WorkerConfig


async def erase_out_of_order(store, random, first):
    """Return the texts that were stored and then erased."""
    erased, due = [], {}
    async with store.transaction() as transaction:
        for number in range(first, first + 400):
            text = random.randbytes(12).hex()
            await transaction.run("INSERT INTO texts VALUES (?, ?)", number, text * random.randint(5, 40))
            if random.random() < 0.7:
                due.setdefault(number + random.randint(1, 120), []).append((number, text))
            for each, its_text in due.pop(number, []):
                await transaction.erase("DELETE FROM texts WHERE bond = ?", each)
                erased.append(its_text)
    await store.clean_up()
    return erased


async def test_no_copy_of_an_erased_text_outlasts_a_scrub(home):
    def left(texts):
        data = b"".join(path.read_bytes() for path in home.state_folder.glob("reviewer.sqlite*"))
        return [each for each in texts if each.encode() in data]

    async with aclosing(Reviewer(WorkerConfig(home, "reviewer", None))) as reviewer:
        erased, random = [], Random(1)
        for first in range(1, 40_000, 400):
            if left(erased := await erase_out_of_order(reviewer.store, random, first)):
                break
        assert left(erased)
        await reviewer.store.scrub()
        assert (left(erased), reviewer.store.needs_scrub) == ([], False)
