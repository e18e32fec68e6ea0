"""The shell blocks of the README, the tutorial and the page on recall, run as a reader would type them."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from support.commands import process
from support.deployment import processes_of
from support.host_files import READ, server, write_settings
from support.samples import unwrapped

DOCS = Path(__file__).parents[2] / "docs"
NOT_RUN = "# Not run by this page's test."


def blocks_of(page):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if not block.startswith(NOT_RUN)]


def assert_in_order(output, *phrases):
    rest = output
    for phrase in phrases:
        _, found, rest = rest.partition(phrase)
        assert found, f"{phrase!r} is missing, or out of order, in:\n{output}"


def shell(folder, blocks, typed=""):
    """One bash, which stops at the first failure."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "".join(blocks)],
        input=typed,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
        env=os.environ | {"BONDGATE_HOME": str(folder / "home"), "PATH": path},
        timeout=280,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Each page's folder and coming output. They run side by side, and the tutorial up to its last block."""
    tutorial, recall = tmp_path_factory.mktemp("tutorial"), tmp_path_factory.mktemp("recall")
    with ThreadPoolExecutor() as threads:
        yield {
            "tutorial": (tutorial, threads.submit(shell, tutorial, blocks_of("tutorial.md")[:-1], "\n\napprove\n")),
            "recall": (recall, threads.submit(shell, recall, blocks_of("recall.md"))),
        }
    for folder in (tutorial, recall):
        if processes_of(folder):
            process("down", "--home", folder / "home")


async def test_the_tutorial(pages):
    folder, running = pages["tutorial"]
    output = running.result()
    assert_in_order(
        output,
        *("Submitted 2 items", "Approved 2 items", "mcpServers"),
        *("It waits for 1 more operator", "is live", "Dropped margin: not_reviewed", "| Search latency doubles"),
        *("| db1 has run out", "[approval_pending]\nexit 1", "[binding_mismatch]\nexit 1"),
        *("Redeemed.", "[already_redeemed]\nexit 1"),
        *("| db1 has run out", "Derived from 1 bond:", "| Double the pool size", "It is good until"),
    )
    plan, fact = re.search(r"Bond (\S+) is live.\n +Derived from 1 bond:\n +(\S+)", output).groups()
    chain = (
        "2 bonds; 3 reads by 3 model sessions; 1 action afterwards",
        *(f"\nBond {fact}", "responder did restart", "planner read it", f"└─ Bond {plan}", "executor read it"),
    )
    assert_in_order(
        output,
        *(*chain, "Nothing was revoked."),
        *("Revoked 2 bonds", fact, plan, "Confirmed by: receiver-1, vendor-receiver.", *chain),
    )
    tainted_by = re.findall(r"has read (\S+), which is revoked.*\[session_tainted\]\nexit 1", output)
    assert tainted_by == [plan, fact, fact], "the executor's block, the planner's proposal, the responder's request"
    assert output.count("Our margin") == 1, "only `show` prints the item that a steward declined"

    config = json.loads(re.search(r"^\{$.*?^\}$", output, re.DOTALL | re.MULTILINE)[0])
    async with Client(StdioServerParameters(**config["mcpServers"]["bondgate"])) as model:
        state = (await model.call_tool("context_read", {})).structured_content["state"]
    assert [item["text"] for item in state] == [
        "# Checkout service\n\nDeploys go out from the main branch at 10:00 UTC.",
        "# Checkout service\n\nA rollback takes about four minutes.",
    ]
    assert "Stopped." in shell(folder, blocks_of("tutorial.md")[-1:])
    assert processes_of(folder) == []


def test_the_page_on_recall(pages):
    folder, running = pages["recall"]
    assert_in_order(
        running.result(),
        *("| We acquire Northwind", "bondgate revoke --item", "Nothing was revoked.", "Confirmed by: receiver-1."),
        *("1 read by 1 model session", "chat-7", "[revoked]\nexit 1", "[session_tainted]\nexit 1"),
        *("The trail is whole", "The evidence holds", "was approved by operator-1", "Stopped."),
    )
    assert b"Northwind" not in unwrapped((folder / "evidence.json").read_bytes())
    assert processes_of(folder) == []


@pytest.mark.home
def test_the_readmes_three_ways_in_work_one_after_another(tmp_path):
    """`test_installed.py` does the install, and `test_demo.py` the demo."""
    start, guard, publish, hand_over, develop = blocks_of("../README.md")
    assert_in_order(shell(DOCS.parent, [develop.replace("make ", "make --dry-run ")]), "bondgate demo", "pytest")
    assert guard in blocks_of("gateway.md")[0]
    path = write_settings(tmp_path / "mcp.json", {"mcpServers": {"files": server(tmp_path, READ)}})
    (tmp_path / "runbooks").mkdir()
    (tmp_path / "runbooks/ferry.md").write_text("The ferry is late.\n")
    # A person takes longer to type the next command than a bond takes to go live.
    until_live = "until bondgate list --state live --json | grep Findings > /dev/null; do sleep 0.2; done\n"
    hand_over = hand_over.replace("bondgate read", f"{until_live}bondgate read")
    act = "bondgate search ferry --agent planner --session plan-1 || true\nbondgate search ferry\n"
    try:
        shell(tmp_path, [start.partition("\n")[2], guard.replace("~/.cursor/mcp.json", f"{path} --yes")])
        assert_in_order(shell(tmp_path, [publish], "approve\n"), "ferry.md", "Approved", "mcpServers")
        output = shell(tmp_path, [hand_over, act], "\napprove\n")
    finally:
        process("down", "--home", tmp_path / "home")
    [entry] = json.loads(path.read_text())["mcpServers"].values()
    assert "--guard" in entry["args"]
    assert_in_order(output, "Title: Findings", "Confirmed by: receiver-1.", "[session_tainted]", "The ferry is late.")


@pytest.mark.parametrize("page", [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], file


@pytest.mark.home
def test_the_page_on_lineage(tmp_path):
    try:
        output = shell(tmp_path, blocks_of("lineage.md"))
    finally:
        process("down", "--home", tmp_path / "home")
    fact, plan = re.search(r"Revoked the bond (\S+)\.\nAlso revoked 1 bond derived from it:\n +(\S+)", output).groups()
    assert_in_order(
        output, f"as the bond {plan}", "Confirmed by: receiver-1.", "2 bonds", "plan-1", plan[:8], "Stopped."
    )
    assert fact != plan


@pytest.mark.home
def test_the_page_on_rules(tmp_path):
    (block,) = blocks_of("actions.md")
    effects = re.findall(r"^\w+", shell(tmp_path, [block]), re.MULTILINE)
    assert effects == re.findall(r"# (\w+)$", block, re.MULTILINE) == ["allow", "deny", "allow", "ask"]


@pytest.mark.home
def test_the_page_on_organizations(tmp_path):
    [in_process] = re.findall(
        r"^```python\n(.*?)^```$", (DOCS / "organizations.md").read_text(), re.DOTALL | re.MULTILINE
    )
    (tmp_path / "kernel.py").write_text(in_process)
    try:
        output = shell(tmp_path, ["bondgate up --detach\n", *blocks_of("organizations.md"), "python kernel.py"])
    finally:
        process("down", "--home", tmp_path / "home")
    assert_in_order(output, "denied_tools gains shell_exec", "authorization_token", "For the goal", "'acme'}")
