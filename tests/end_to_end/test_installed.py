"""The product installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import shutil
import sys

import pytest
from mcp import Client, StdioServerParameters

from support.deployment import processes_of
from support.programs import UV, environment_with, run
from support.samples import ROOT


def wheel(folder):
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of a copy, so that changes that are not committed yet are tested too."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    for arguments in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


def in_an_environment(folder, requirement):
    return environment_with(folder, "--constraint", ROOT / "constraints.txt", requirement)


def as_a_uv_tool(folder, requirement):
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    pinned = ("--python", sys.executable, "--constraints", ROOT / "constraints.txt")
    run(UV, "tool", "install", *pinned, requirement, env=os.environ | places)
    return folder / "bin"


@pytest.mark.parametrize(("source", "install"), [(wheel, in_an_environment), (git_url, as_a_uv_tool)])
@pytest.mark.home
async def test_a_new_install_serves_a_real_document(tmp_path, source, install):
    venv, home = tmp_path / "venv", tmp_path / "home"
    programs = install(venv, source(tmp_path / "source"))

    def bondgate(*arguments):
        return run(programs / "bondgate", *arguments, cwd=tmp_path, env=os.environ | {"BONDGATE_HOME": str(home)})

    bondgate("up", "--detach")
    try:
        bond = json.loads(bondgate("submit", ROOT / "docs/guarantees.md", "--json"))["bond_id"]
        bondgate("approve", bond, "--all")
        assert "is live" in bondgate("status", bond, "--wait", "10")
        entry = json.loads(bondgate("mcp", "--print-config"))["mcpServers"]["bondgate"]
        assert entry["command"].startswith(str(venv))
        async with Client(StdioServerParameters(**entry)) as model:
            state = (await model.call_tool("context_read", {})).structured_content["state"]
            assert state[0]["text"].startswith("# Guarantees")
            bondgate("revoke", bond)
            assert (await model.call_tool("context_read", {"bond_id": bond})).structured_content["error"] == "revoked"
    finally:
        bondgate("down")
    assert processes_of(tmp_path) == []
