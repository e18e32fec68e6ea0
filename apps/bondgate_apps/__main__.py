"""The `bondgate` command."""

import gc
import io
import sys


def main() -> None:
    """Garbage collection during the imports and at the exit would take a fifth of a short command's time."""
    gc.set_threshold(100_000)
    from bondgate_apps.cli.main import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
