"""Coverage-guided fuzzing of decoders, one after another. It is run by hand: see docs/testing.md.

A fault is saved and the run goes on, so that one fault hides no other.
"""

import argparse
import os
import sys
import traceback
from pathlib import Path

import atheris

_OURS = ["bondgate", "bondgate_contracts", "bondgate_policies", "bondgate_workers", "bondgate_deploy", "bondgate_apps"]
with atheris.instrument_imports(include=[*_OURS, "ruamel", "markdown_it", "rfc8785", "tarfile", "pathspec"]):
    from support.decoders import DECODERS, FRAGMENTS
    from support.parsers import PARSERS


def fuzz(decoder, folder, for_libfuzzer):
    """libFuzzer ends the process."""
    corpus, dictionary = folder / "corpus", folder / "dictionary"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(decoder.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in each.encode()) for each in FRAGMENTS)
    dictionary.write_text("".join(f'"{each}"\n' for each in escaped))

    def try_one(data):
        try:
            decoder.check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = folder / f"fault-{type(error).__name__}-{place.name}-{place.lineno}"
            if not fault.exists():
                fault.write_bytes(data)
                print(f"FAULT {fault}\n{traceback.format_exc()}", file=sys.stderr)

    longest = max(8192, 2 * max(map(len, decoder.seeds)))
    options = [f"-dict={dictionary}", f"-artifact_prefix={folder}/", f"-max_len={longest}", "-timeout=30"]
    atheris.Setup([sys.argv[0], *options, "-print_final_stats=1", *for_libfuzzer, str(corpus)], try_one)
    atheris.Fuzz()


def main():
    known = DECODERS | PARSERS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decoders", nargs="+", choices=["all", *known])
    parser.add_argument("folder", type=Path, help="where the corpus and the faults are kept")
    given, for_libfuzzer = parser.parse_known_args()
    for name in known if "all" in given.decoders else given.decoders:
        if not (child := os.fork()):
            fuzz(known[name], given.folder / name, for_libfuzzer)
        _, status, usage = os.wait4(child, 0)
        print(f"{name}: exit status {status}, {usage.ru_utime + usage.ru_stime:.0f} s of CPU", file=sys.stderr)


if __name__ == "__main__":
    main()
