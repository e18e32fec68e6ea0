"""Replays one recorded trace of file operations twice: under a policy that allows it, and a read-only one."""

import asyncio
import secrets
import tempfile
from pathlib import Path

import bondgate

OLD_BLOCK = {"policy_id": "long-gone", "authorization_token": "sha256:0"}
TRACE = [
    {"typed_action": {"type": "file_read", "target": "draft.txt"}},
    {
        "typed_action": {"type": "file_write", "target": "final.txt", "params": {"text": "Done."}},
        "authorization": OLD_BLOCK,
    },
    {"typed_action": {"type": "file_delete", "target": "draft.txt"}, "authorization": OLD_BLOCK},
]

kernel = bondgate.Kernel(bondgate.MemoryStore(), hmac_key=secrets.token_bytes(32))
kernel.put_policy({"policy_id": "editor", "allow_actions": ["file_write", "file_delete"]})
kernel.put_policy({"policy_id": "read-only", "allow_actions": ["file_read"]})


async def run(policy_id: str, folder: Path) -> None:
    (folder / "draft.txt").write_text("Nearly done.")

    def path(edge: dict) -> Path:
        return folder / edge["typed_action"]["target"]

    result = await bondgate.replay(
        TRACE,
        authorizer=kernel.authorizer_for(policy_id=policy_id, approved_by="on-call", agent_id="replayer"),
        performers={
            "file_read": lambda edge: path(edge).read_text(),
            "file_write": lambda edge: path(edge).write_text(edge["typed_action"]["params"]["text"]),
            "file_delete": lambda edge: path(edge).unlink(),
        },
    )
    halt = f" at edge {result.failed_at_edge}, {result.reason}" if result.reason else ""
    print(f"{policy_id}: {result.status}{halt}; files: {sorted(each.name for each in folder.iterdir())}")


for name in ("editor", "read-only"):
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(run(name, Path(temporary)))
