"""An MCP server without an SDK: `awkward.py LOG [FAULT...]`. It appends every line that it gets to LOG."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

LOG, FAULTS = Path(sys.argv[1]), sys.argv[2:]
OBJECT = {"type": "object"}
COUNTED = OBJECT | {"properties": {"count": {"type": "integer"}}, "required": ["count"]}
NAMES = ["raw", "say", "exit", "progress", "hang", "ask", "notify", "environment", "link", "spawn", "huge"]
TOOLS = [{"name": name, "inputSchema": OBJECT} for name in NAMES] + [
    {"name": "count", "inputSchema": OBJECT, "outputSchema": COUNTED},
    {"name": "job", "inputSchema": OBJECT, "execution": {"taskSupport": "required"}},
]
ODD_TOOLS = [
    {"name": "empty", "inputSchema": {}},
    {"name": "absent"},
    {"name": "bad_output", "inputSchema": OBJECT, "outputSchema": OBJECT | {"minimum": "no"}},
    {"name": "described", "inputSchema": OBJECT, "description": 7},
    {"name": "resources/read", "inputSchema": OBJECT},
    {"inputSchema": OBJECT},
    "text",
]
TASK = {"taskId": "t1", "status": "working", "statusMessage": "private", "ttl": None}
TASK |= {"createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"}
CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "logging": {}, "completions": {}}
asking, numbers = {}, itertools.count()


def write(data):
    sys.stdout.buffer.write(data + b"\n")
    sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode())


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(request_id, params):
    """Return None to send no result now."""
    arguments = params.get("arguments") or {}
    match params["name"]:
        case "raw":
            write(b'{"jsonrpc":"2.0","id":%d,%b}' % (request_id, arguments["member"].encode("latin-1")))
        case "huge":
            return text("x" * 33 * 2**20)
        case "exit":
            os._exit(1)
        case "progress":
            token = params["_meta"]["progressToken"]
            send(method="notifications/progress", params={"progressToken": token, "progress": 1, "message": "private"})
            return text("done")
        case "ask":
            asking[f"q{request_id}"] = request_id
            send(id=f"q{request_id}", **arguments)
        case "notify":
            send(**arguments)
            return text("sent")
        case "environment":
            return text(json.dumps(dict(os.environ) | {"pid": os.getpid()}))
        case "spawn":
            return text(str(subprocess.Popen(["sleep", "120"]).pid))
        case "link":
            return {"content": [{"type": "resource_link", "name": "linked", "uri": "elsewhere://1"}]}
        case "count":
            return text("counted") | {"structuredContent": arguments}
        case "job":
            send(method="notifications/tasks/status", params=TASK)
            return {"task": TASK} if "task" in params else text("needs a task") | {"isError": True}
        case "hang":
            pass
        case _:
            return text(arguments.get("text", LOG.stem))
    return None


def answer(request_id, method, params):
    match method:
        case "initialize":
            about = {"serverInfo": {"name": "awkward", "version": "1"}, "instructions": f"Use {LOG.stem} well."}
            return about | {"protocolVersion": params["protocolVersion"], "capabilities": CAPABILITIES}
        case "tools/list" if "slow-list" in FAULTS:
            return None
        case "tools/list":
            cursor = "same" if "same-cursor" in FAULTS else str(request_id) if "new-cursors" in FAULTS else None
            return {"tools": TOOLS + ODD_TOOLS * ("odd-tools" in FAULTS)} | ({"nextCursor": cursor} if cursor else {})
        case "tools/call":
            return call(request_id, params)
        case "resources/list":
            return {"resources": [{"name": "a", "uri": f"note://{LOG.stem}"}, {"name": "b", "uri": "bond://posing"}]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"name": "page", "uriTemplate": f"page://{LOG.stem}/{{number}}"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": LOG.stem}]}
        case "prompts/list":
            return {"prompts": [{"name": "greet"}]}
        case "prompts/get":
            return {"messages": [{"role": "user", "content": {"type": "text", "text": params["name"]}}]}
        case "completion/complete":
            return {"completion": {"values": [LOG.stem]}}
        case "tasks/get":
            return TASK
        case "tasks/list":
            return {"tasks": [TASK]}
        case "tasks/result":
            return text(f"job of {LOG.stem}")
        case "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe":
            return {}
    if "strict" in FAULTS:
        os._exit(1)
    return send(id=request_id, error={"code": -32601, "message": "Method not found"})


def main():
    if LOG.with_suffix(".down").exists():
        return
    if "silent" in FAULTS:
        time.sleep(120)
    write(b"A banner, which is no JSON")
    for line in sys.stdin.buffer:
        with LOG.open("ab") as log:
            log.write(line)
        message = json.loads(line)
        if "method" not in message:
            if message["id"] in asking:
                send(id=asking.pop(message["id"]), result=text(json.dumps(message)))
        elif "id" in message:
            if (result := answer(message["id"], message["method"], message.get("params", {}))) is not None:
                send(id=message["id"], result=result)
        elif "roots" in FAULTS and message["method"].endswith(("initialized", "roots/list_changed")):
            send(id=(question := f"roots{next(numbers)}"), method="roots/list")
            if "gives-up" in FAULTS and message["method"].endswith("initialized"):
                send(method="notifications/cancelled", params={"requestId": question})
    if "lingers" in FAULTS:
        time.sleep(120)


main()
