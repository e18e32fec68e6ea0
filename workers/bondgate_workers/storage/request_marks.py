"""The latest request time that the worker may have accepted from each sender whose clock is ahead."""

from bondgate_workers.storage.transaction import Transaction


async def load(transaction: Transaction) -> dict[str, int]:
    return dict(await transaction.rows("SELECT sender, at_ms FROM request_marks"))


async def advance(transaction: Transaction, sender: str, at_ms: int) -> None:
    await transaction.run(
        "INSERT INTO request_marks VALUES (?1, ?2) ON CONFLICT (sender)"
        " DO UPDATE SET at_ms = GREATEST(request_marks.at_ms, ?2)",
        *(sender, at_ms),
    )
