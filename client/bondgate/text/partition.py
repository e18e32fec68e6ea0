"""Content-defined chunking: divide a sequence so that an edit in one place rarely moves a boundary."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b


def priorities(keys: Iterable[str]) -> list[bytes]:
    """Give each unit a pseudo-random priority from its content. The lowest is the best place for a cut.

    A repeated key ranks after all others, because its priority depends on the repeats before it.
    """
    seen: Counter[str] = Counter()
    result = []
    for key in keys:
        repeats = seen[key]
        seen[key] = repeats + 1
        result.append(bytes([repeats > 0]) + blake2b(f"{repeats} {key}".encode(), digest_size=8).digest())
    return result


def partition(priority: Sequence[bytes], fits: Callable[[int, int], bool]) -> Iterator[tuple[int, int]]:
    """Yield (start, end) ranges in order, each of which fits or is a single unit.

    A range that does not fit is cut before its unit of lowest priority. So whether a unit starts a range depends only
    on the units near it. Filling each range to its limit would let one insertion move every later boundary.
    """
    waiting = [(0, len(priority))]
    while waiting:
        start, end = waiting.pop()
        if end - start <= 1 or fits(start, end):
            yield start, end
        else:
            cut = priority.index(min(priority[start + 1 : end]), start + 1)
            waiting += [(cut, end), (start, cut)]
