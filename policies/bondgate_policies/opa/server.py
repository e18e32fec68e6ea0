"""Run and query a private OPA server.

It listens on a Unix socket and allows only the decision query and a health check. Every answer must carry the digest
of the expected rules.
"""

import asyncio
import os
import shutil
import tempfile
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Iterable
from pathlib import Path
from typing import Final, Self

import httpx
import msgspec

from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.limits import DECISION_SECONDS_MAX
from bondgate_contracts.bonds.policy import RuleFile
from bondgate_policies.opa import custom_rules
from bondgate_policies.opa.batches import Batcher, Decision, NoDecision, RuleError
from bondgate_policies.opa.bundles import built_in_modules, checked_bundle, parse_module
from bondgate_policies.opa.input_fields import missing_fields
from bondgate_policies.opa.rule_errors import describe_rule_error
from bondgate_policies.system import child_processes

START_SECONDS_MAX: Final = 20
_BODY_BYTES_MAX: Final = 32 * 2**20
# OPA gets one query at a time, so more threads would only waste CPU.
_GO_SETTINGS: Final = {"GOMAXPROCS": "1"}
_DECISION: Final = "/v1/data/bondgate/decision?strict-builtin-errors=true&provenance=true"


class _Bundle(msgspec.Struct):
    revision: str


class _Provenance(msgspec.Struct):
    bundles: dict[str, _Bundle]


class _Answer(msgspec.Struct):
    """`result` is required: OPA answers an undefined rule with 200 and an empty object."""

    result: Decision
    provenance: _Provenance


class Opa:
    """An OPA child process. It starts on the first query, and restarts on the next query if it has died."""

    def __init__(self, program: Path, name: str = "opa") -> None:
        self.name = name
        self.decide = Batcher(self._ask).decide
        self._program = program
        self._modules = built_in_modules()
        self._faulty: dict[str, str] = {}
        self._warnings: dict[str, list[str]] = {}
        self._file_names: dict[str, str] = {}
        self._revision = ""
        self._lock = asyncio.Lock()
        self._process: Process | None = None
        self._folder: Path | None = None
        self._http: httpx.AsyncClient | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.returncode is None else None

    async def _ask(self, document: object) -> Decision:
        """Query OPA. Fail closed: anything but a well-formed answer from the expected rules raises `Unavailable`."""
        http = await self.running()
        try:
            async with asyncio.timeout(DECISION_SECONDS_MAX):
                response = await http.post(_DECISION, content=msgspec.json.encode({"input": document}))
            answer = msgspec.json.decode(response.raise_for_status().content, type=_Answer)
        except (TimeoutError, httpx.TransportError) as error:
            is_slow = isinstance(error, TimeoutError) and bool(self._file_names)
            hint = f" within {DECISION_SECONDS_MAX} s; a custom rule may be too slow" * is_slow
            raise Unavailable(self.name, f"the policy engine {self.name} does not answer{hint}") from None
        except (httpx.HTTPStatusError, msgspec.DecodeError):
            if cause := describe_rule_error(response.content, self._file_names):
                raise RuleError("policy", cause) from None
            raise NoDecision(self.name, f"the policy engine {self.name} gave no decision") from None
        if [bundle.revision for bundle in answer.provenance.bundles.values()] != [self._revision]:
            raise Unavailable(self.name, f"the policy engine {self.name} runs other rules than it was given")
        return answer.result

    async def include(self, files: Iterable[RuleFile]) -> None:
        """Load any of these custom rules that are new. An invalid file is refused, and OPA runs on without it."""
        for rules in files:
            self._file_names[name := _module_name(rules)] = rules.name
            if name in self._modules:
                continue
            async with self._lock:
                if name not in self._faulty and name not in self._modules:
                    await self._try_module(name, custom_rules.module_of(rules))
            if name in self._faulty:
                raise Refused(Reason.INVALID_POLICY, self._faulty[name].replace(name, rules.name))

    def warnings_about(self, files: Iterable[RuleFile]) -> list[str]:
        """Return the likely mistakes in these files, which have been included."""
        return [f"{rules.name}:{warning}" for rules in files for warning in self._warnings[_module_name(rules)]]

    async def probe(self) -> None:
        if not await _is_healthy(await self.running()):
            raise Unavailable(self.name, f"the policy engine {self.name} does not answer")

    async def running(self) -> httpx.AsyncClient:
        async with self._lock:
            if self._http is None or self.pid is None:
                await self.close()
                try:
                    async with asyncio.timeout(START_SECONDS_MAX):
                        self._http = await self._start()
                except OSError as error:
                    cause = error.strerror or "it was not ready in time"
                    raise Unavailable(self.name, f"{self._program} did not start: {cause}") from None
            return self._http

    async def close(self) -> None:
        http, process, folder = self._http, self._process, self._folder
        self._http = self._process = self._folder = None
        if process:
            await child_processes.stop(process, grace_seconds=1)
        if http:
            await http.aclose()
        if folder:
            shutil.rmtree(folder, ignore_errors=True)

    async def _try_module(self, name: str, text: str) -> None:
        with tempfile.TemporaryDirectory(prefix="bondgate-opa-") as folder:
            try:
                (path := Path(folder, name)).write_bytes(text.encode())
                module = await parse_module(self._program, path)
                await checked_bundle(self._program, self.name, Path(folder), self._modules | {name: text})
            except Refused as refusal:
                self._faulty[name] = str(refusal)
                return
            except OSError as error:
                raise Unavailable(self.name, f"{self._program} did not start: {error.strerror}") from None
        missing = await asyncio.to_thread(missing_fields, module)
        if misspelt := next((each for each in missing if each.is_misspelt), None):
            self._faulty[name] = f"{name}:{misspelt.line}: {misspelt.message}"
            return
        self._modules[name], self._warnings[name] = text, [f"{each.line}: {each.message}" for each in missing]
        await self.close()

    async def _start(self) -> httpx.AsyncClient:
        self._folder = folder = Path(tempfile.mkdtemp(prefix="bondgate-opa-"))
        bundle, socket = await checked_bundle(self._program, self.name, folder, self._modules), folder / "socket"
        self._revision = digest(self._modules)
        self._process = await child_processes.start(
            self._server_command(bundle, socket), env={**_GO_SETTINGS, **os.environ}, stdout=DEVNULL, stderr=DEVNULL
        )
        transport = httpx.AsyncHTTPTransport(uds=str(socket), verify=False)
        http = httpx.AsyncClient(transport=transport, base_url="http://opa", trust_env=False, timeout=None)
        while not await _is_healthy(http):
            if self.pid is None:
                raise Unavailable(self.name, f"{self._program} exited with status {self._process.returncode}")
            await asyncio.sleep(0.02)
        return http

    def _server_command(self, bundle: Path, socket: Path) -> list[str | Path]:
        return [
            *(self._program, "run", "--server", "--bundle", bundle),
            *("--addr", f"unix://{socket}", "--unix-socket-perm", "600", "--authorization", "basic"),
            *("--set", f"server.decoding.max_length={_BODY_BYTES_MAX}"),
            *("--set", f"server.decoding.gzip.max_length={_BODY_BYTES_MAX}"),
            *("--skip-version-check", "--log-level", "error", "--shutdown-grace-period", "1"),
        ]


def _module_name(rules: RuleFile) -> str:
    return f"{custom_rules.package_of(rules)}.rego"


async def _is_healthy(http: httpx.AsyncClient) -> bool:
    try:
        return (await http.get("/health?bundles", timeout=1)).is_success
    except httpx.TransportError:
        return False
