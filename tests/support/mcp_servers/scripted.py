"""A server that follows a script: `scripted.py LOG SCRIPT`.

The script is JSON, keyed by a method or a tool's name. A step has a `result` or an `error`, messages to send `before`
and `after` it, seconds to `sleep` first, a method to wait for (`until`), and steps to `set` from then on.
With a step for `server/discover`, it is stateless.
"""

import json
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

script, lock, asked = json.loads(sys.argv[2]), threading.Lock(), defaultdict(threading.Event)
USUAL = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "resources": {"subscribe": True}, "completions": {}},
        "serverInfo": {"name": "scripted", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("page", "send", "wipe")]},
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}


def send(*messages):
    with lock:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(request):
    method = request["method"]
    if method == ("initialize" if "server/discover" in script else "server/discover"):
        send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
        return
    step = script.get(request["params"]["name"] if method == "tools/call" else method, {})
    script.update(step.get("set", {}))
    asked[method].set()
    asked[step.get("until", method)].wait()
    time.sleep(step.get("sleep", 0))
    outcome = {"error": step["error"]} if "error" in step else {"result": step.get("result", USUAL.get(method, {}))}
    reply = {"id": request["id"], **outcome}
    send(*step.get("before", []), reply, *step.get("after", []))


with Path(sys.argv[1]).open("a", buffering=1) as log:
    for line in sys.stdin:
        log.write(line)
        if {"id", "method"} <= (message := json.loads(line)).keys():
            threading.Thread(target=answer, args=[message], daemon=True).start()
