"""Run one worker: `python -m bondgate_apps.worker_process NAME HOME`. `bondgate up` uses it where it cannot fork.

It skips the command line's imports, which saves 15 MB in each worker. The name must not change: a supervisor that
keeps running during an upgrade restarts its workers by it.
"""

import sys

from bondgate.home import Home
from bondgate_apps.worker.process import run_to_end

if __name__ == "__main__":
    sys.exit(run_to_end(Home(sys.argv[2]), sys.argv[1]))
