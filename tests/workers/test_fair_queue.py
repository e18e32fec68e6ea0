"""Which requests a worker accepts, and whose runs next."""

import asyncio
import time

import pytest

from bondgate_contracts.base import limits
from bondgate_contracts.wire.requests import ANSWER_SECONDS, TIMEOUT_HEADER, timeout_in
from bondgate_workers.runtime.fair_queue import FairQueue
from bondgate_workers.runtime.scheduler import Scheduler
from bondgate_workers.support.cpu_time import metered
from bondgate_workers.support.stalls import Stalls
from support.samples import fails

LARGEST = limits.LARGE_MESSAGE_BYTES_MAX


def queued(**counts):
    queue = FairQueue("receiver")
    for name, count in counts.items():
        for number in range(count):
            queue.accept(name, 100)
            queue.wait(name, (name, number))
    return queue


def started(queue, now=0):
    return list(iter(lambda: queue.start_next(now=now), None))


def finish(queue, requests, cost, now=0):
    for name, _ in requests:
        queue.leave(name, 100, cost, now=now)
        queue.end_turn(name)


def test_callers_take_turns_however_many_requests_each_has_sent():
    assert started(queued(flood=200, other=2))[:4] == [("flood", 0), ("other", 0), ("flood", 1), ("other", 1)]


def test_cheap_requests_run_many_at_once_and_costly_ones_singly():
    for cost, at_once in ((0.0001, 16), (0.2, 1)):
        queue = queued(flood=200)
        for _ in range(3):
            finish(queue, started(queue), cost)
        assert len(started(queue)) == at_once


def test_a_costly_caller_rests_only_while_the_worker_has_other_work():
    queue = queued(flood=200)
    finish(queue, started(queue), 0.02)
    running = started(queue)
    assert running

    queue.note_work(None, now=10)
    finish(queue, running, 0.02, now=10)
    assert (started(queue, now=10.05), queue.next_rest_end(now=10.05)) == ([], pytest.approx(10.06))
    running = started(queue, now=10.07)
    assert len(running) == 1

    finish(queue, running, 0.02, now=20)
    assert len(started(queue, now=20)) > 1


def test_a_caller_past_its_share_of_requests_is_refused_and_another_is_not():
    queue = queued(flood=limits.REQUESTS_IN_FLIGHT_MAX // 2)
    with fails("rate_limited", "flood has 2,048 requests in flight"):
        queue.accept("flood", 100)
    queue.accept("other", 100)


def test_bytes_are_bounded_for_each_caller_and_in_all_and_a_small_request_still_fits():
    queue = FairQueue("policy-filter")
    for name in ("a", "a", "b", "c"):
        queue.accept(name, LARGEST)
    with fails("rate_limited", "a has 16,769,024 bytes"):
        queue.accept("a", LARGEST)
    with fails("rate_limited", "no room for another large request"):
        queue.accept("d", LARGEST)
    queue.accept("d", 1000)
    queue.leave("a", LARGEST, 0, now=0)
    queue.accept("e", LARGEST)


@pytest.mark.parametrize("size", [100, 60_000])
def test_callers_that_arrive_one_after_another_stay_within_the_totals(size):
    queue, accepted = FairQueue("receiver"), 0
    for name in "abcdefgh":
        with fails("rate_limited"):
            while True:
                queue.accept(name, size)
                accepted += 1
    assert accepted <= min(limits.REQUESTS_IN_FLIGHT_MAX, limits.REQUEST_BYTES_IN_FLIGHT_MAX // size) + 8 * 8
    queue.accept("another", size)


class Requests:
    """Requests that take a turn and hold it until `release` is set."""

    def __init__(self):
        self.scheduler, self.release, self.ran = Scheduler("receiver"), asyncio.Event(), []

    def send(self, name, timeout=60, urgent=False):
        async def answer():
            self.scheduler.start_at_once() if urgent else await self.scheduler.take_turn()
            self.ran.append(name)
            await self.release.wait()

        return asyncio.create_task(self.scheduler.run_request("gateway", 100, timeout, answer))


async def test_a_request_that_cannot_start_before_its_caller_gives_up_is_refused_and_never_runs():
    requests = Requests()
    blocking = [requests.send("early") for _ in range(20)]
    with fails("rate_limited", "waited too long behind others from gateway"):
        await requests.send("late", timeout=0.05)
    blocking.append(requests.send("urgent", urgent=True))
    await asyncio.sleep(0)
    assert requests.ran[-1] == "urgent"
    requests.release.set()
    await asyncio.gather(*blocking)
    assert sorted(requests.ran) == ["early"] * 20 + ["urgent"]


async def test_cancelled_requests_give_their_turns_back():
    requests = Requests()
    first = [requests.send("first") for _ in range(40)]
    await asyncio.sleep(0)
    for task in first:
        task.cancel()
    requests.release.set()
    await asyncio.gather(*(requests.send("second") for _ in range(40)))
    assert requests.ran.count("second") == 40


async def test_long_polls_hold_no_turn_while_they_wait():
    requests = Requests()

    async def poll():
        await requests.scheduler.take_turn()
        await requests.scheduler.in_turns(lambda: asyncio.sleep(0))()
        await asyncio.Event().wait()

    polls = [asyncio.create_task(requests.scheduler.run_request("gateway", 100, 60, poll)) for _ in range(100)]
    requests.release.set()
    await requests.send("read")
    assert requests.ran == ["read"] and not any(each.done() for each in polls)
    for each in polls:
        each.cancel()


async def test_a_long_computation_ends_when_its_caller_has_given_up():
    scheduler = Scheduler("policy-filter")

    async def compute():
        await scheduler.take_turn()
        while True:
            await scheduler.give_way()

    with fails("timeout", "after its timeout"):
        await scheduler.run_request("service", 100, 0.05, compute)


async def test_a_request_is_charged_for_its_own_cpu_time_only():
    def burn(seconds):
        until = time.thread_time() + seconds
        while time.thread_time() < until:
            pass

    async def work():
        burn(0.01)
        asyncio.get_running_loop().call_soon(burn, 0.2)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.Event().wait()
        return "done"

    steps = []
    assert await metered(work(), steps.append) == "done"
    assert 0.01 <= sum(steps) < 0.2


def test_only_what_is_read_just_after_a_stall_may_have_waited():
    stalls = Stalls(now=0)
    assert [stalls.longest_wait(now=now) for now in (1, 21, 22, 23, 24)] == [0, 20, 21, 0, 0]


@pytest.mark.parametrize("value", ["", "soon", "-1", "0", "1e99", "NaN", "null"])
def test_an_unusable_timeout_header_counts_as_none(value):
    assert timeout_in({TIMEOUT_HEADER: value}) == timeout_in(None) == ANSWER_SECONDS
    assert timeout_in({TIMEOUT_HEADER: "2.5"}) == 2.5
