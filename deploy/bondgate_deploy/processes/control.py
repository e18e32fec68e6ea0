"""Start, inspect and stop a home's supervisor from another process."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Final

import msgspec

from bondgate.bus.login import BUS
from bondgate.bus.retry import Deadline, poll
from bondgate.calls.health import HealthReport, report_on
from bondgate.gate import Gate, opened
from bondgate.home import Home
from bondgate.home.collections import collection_of_part, load_collections, run_file
from bondgate.home.locks import holder
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import WORKERS, Participant, Role, Trust, key_id
from bondgate_contracts.wire.health import PartHealth

POLL_SECONDS: Final = 0.1
START_SECONDS_MAX: Final = 90
STOP_SECONDS_MAX: Final = 20
APPLY_SECONDS_MAX: Final = 40
# A part that waits on one of these needs a person to fix it, so start-up does not wait for it.
_NEEDS_A_PERSON: Final = {"store", "key", "policy", "trust", "folder"}

Parts = dict[str, PartHealth]


class RunState(Record, frozen=True):
    """What a running supervisor has started, which keys its bus knows, and what it was told to leave out."""

    pids: dict[str, int]
    keys: list[str]
    without: list[str]


def lock_file(home: Home) -> Path:
    return home.run_folder / "up.lock"


def state_file(home: Home) -> Path:
    return home.run_folder / "up.json"


def log_file(home: Home) -> Path:
    return home.state_folder / "up.log"


def run_state(home: Home) -> RunState | None:
    if holder(lock_file(home)) is None:
        return None
    try:
        return msgspec.json.decode(state_file(home).read_bytes(), type=RunState)
    except FileNotFoundError:
        return RunState({}, [], [])


async def health(home: Home, name: str | None = None) -> Parts:
    """Return each part's health report, filling in process ids and key errors for the parts that do not answer."""
    async with opened(_any_gate(home, name)) as gate:
        parts = await gate.health()
    state = run_state(home)
    for part, report in parts.items():
        parts[part] = msgspec.structs.replace(report, pid=report.pid or (state.pids.get(part) if state else None))
        if state and report.pid is None and part in home.trust().participants and part not in home.remote():
            try:
                home.identity(part)
            except Unavailable as error:
                parts[part] = PartHealth(False, None, error.waiting_on, str(error))
    return parts | _publishers(home, state)


async def health_report(home: Home, parts: Parts, name: str | None = None) -> HealthReport:
    """Add disk use and warnings to the parts' health."""
    async with aclosing(_any_gate(home, name)) as gate:
        report = await report_on(gate, parts)
    if home.settings.uses_tls and home.settings.tls_cert:
        from bondgate_deploy.config.certificate_checks import expiry_warning

        if warning := expiry_warning(home.path / home.settings.tls_cert, datetime.now(UTC)):
            report.warnings.append(warning)
    return report


def _any_gate(home: Home, name: str | None) -> Gate:
    roles = (Role.SERVICE, Role.GATEWAY, Role.EXECUTOR, Role.OPERATOR, Role.CONSOLE, *sorted(WORKERS))
    return Gate(home, name or home.local(*roles)[0])


def _publishers(home: Home, state: RunState | None) -> Parts:
    try:
        kept = [each for each in load_collections(home) if each.keep]
    except Refused as refusal:
        return {"publisher": PartHealth(False, None, "folder", str(refusal))}
    return {each.part_name: _publisher_health(home, each.name, state) for each in kept}


def _publisher_health(home: Home, name: str, state: RunState | None) -> PartHealth:
    """Return a publisher's last report, if the process that wrote it still runs."""
    with suppress(OSError, msgspec.DecodeError):
        report = msgspec.json.decode(run_file(home, name, "json").read_bytes(), type=PartHealth)
        if report.pid == holder(run_file(home, name, "lock")):
            return report
    return PartHealth(
        False, None, "up", "it is starting; see the log of `up`" if state else "it is not running; run `bondgate up`"
    )


async def wait_for_health(home: Home, done: Callable[[Parts], bool], seconds: float, name: str | None = None) -> Parts:
    """Poll the parts' health until `done` accepts it or the time is up, and return the last report."""
    return await poll(partial(health, home, name), Deadline(seconds).pauses(POLL_SECONDS), done)


def not_ready(parts: Parts, without: Sequence[str] = ()) -> Parts:
    """Return the parts that are not ready, ignoring those in `without` and those that wait on one of them."""
    return {
        name: part for name, part in parts.items() if not (part.ready or name in without or part.waiting_on in without)
    }


def not_ready_here(home: Home, parts: Parts, without: Sequence[str]) -> Parts:
    """Like `not_ready`, but ignore workers that run on other machines."""
    remote = home.remote()
    return {name: part for name, part in not_ready(parts, without).items() if name.removeprefix("opa-") not in remote}


def workers_to_run(home: Home, trust: Trust, without: Iterable[str]) -> list[Participant]:
    """Return the workers that `up` runs in this home."""
    elsewhere = {*without, *home.remote()}
    return [each for each in trust.having(*WORKERS) if each.name not in elsewhere]


async def start_detached(home: Home, command: Sequence[str], without: Sequence[str]) -> Parts:
    """Run `command`, which supervises the home, in the background. Returns once the parts are ready."""
    with open(log_file(home), "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=home.path, start_new_session=True
        )

    try:
        return await wait_for_start(home, without, has_ended=lambda: process.poll() is not None)
    except asyncio.CancelledError:
        process.terminate()
        process.wait()
        raise


async def wait_for_start(home: Home, without: Sequence[str], has_ended: Callable[[], bool] = lambda: False) -> Parts:
    """Wait until a supervisor that has just been started has its parts ready, or one of them needs a person."""

    def settled(parts: Parts) -> bool:
        if has_ended():
            last_line = log_file(home).read_text(errors="replace").strip().rpartition("\n")[2]
            raise Unavailable("up", f"{last_line.removeprefix('bondgate: ')} (see {log_file(home)})")
        waiting = not_ready_here(home, parts, without).values()
        needs_a_person = _NEEDS_A_PERSON if home.settings.run_bus else {*_NEEDS_A_PERSON, BUS}
        return is_started(home) and (not waiting or any(part.waiting_on in needs_a_person for part in waiting))

    return await wait_for_health(home, settled, START_SECONDS_MAX)


def is_started(home: Home) -> bool:
    return bool((state := run_state(home)) and state.keys)


async def wait_until_applied(home: Home, name: str, *, is_new: bool = True) -> bool:
    """Wait until the supervisor has applied a participant's newest key. Return False if no supervisor runs."""
    deadline = Deadline(APPLY_SECONDS_MAX)
    while state := run_state(home):
        if key_id(home.participant(name).keys[-1]) in state.keys:
            if is_new and home.participant(name).role in WORKERS and name not in home.remote():
                await wait_for_health(
                    home, lambda parts: name not in not_ready(parts, state.without), APPLY_SECONDS_MAX
                )
            return True
        if not deadline.left:
            raise Unavailable("up", f"{name} was added, but the running bus has not taken it in; see its log")
        await asyncio.sleep(POLL_SECONDS)
    return False


def stop(home: Home) -> bool:
    """Stop the supervisor and wait for it to exit. Return False if it was not running."""
    if (pid := holder(lock_file(home))) is None:
        return False
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
    deadline = Deadline(STOP_SECONDS_MAX)
    while holder(lock_file(home)) == pid:
        if not deadline.left:
            raise Unavailable("up", f"the supervisor, process {pid}, has not stopped in {STOP_SECONDS_MAX} s")
        time.sleep(POLL_SECONDS / 2)
    return True


def require_known_parts(home: Home, names: list[str]) -> None:
    parts = [BUS, *(each.name for each in home.trust().having(*WORKERS))]
    if any(map(collection_of_part, names)):
        parts += [each.part_name for each in load_collections(home)]
    for name in set(names) - set(parts):
        raise Refused(Reason.INVALID_INPUT, f"this home has no part {name}; {did_you_mean(name, parts)}")
