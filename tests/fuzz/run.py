"""Coverage-guided fuzzing of one group of decoders. It is run by hand: see docs/testing.md.

An input's first byte picks the decoder. A fault is saved and the run goes on, so that one fault hides no other.
"""

import argparse
import sys
import traceback
from pathlib import Path

import atheris

_OURS = ["bondgate", "bondgate_contracts", "bondgate_policies", "bondgate_deploy"]
with atheris.instrument_imports(include=[*_OURS, "ruamel", "markdown_it", "rfc8785", "tarfile"]):
    from support.decoders import FRAGMENTS, GROUPS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("folder", type=Path, help="where the corpus and the faults are kept")
    given, for_libfuzzer = parser.parse_known_args()
    decoders, folder = list(GROUPS[given.group].items()), given.folder / given.group
    corpus, dictionary = folder / "corpus", folder / "dictionary"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (_, decoder) in enumerate(decoders):
        for n, seed in enumerate(decoder.seeds):
            (corpus / f"seed-{number}-{n}").write_bytes(bytes([number]) + seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in each.encode()) for each in FRAGMENTS)
    dictionary.write_text("".join(f'"{each}"\n' for each in escaped))

    def try_one(data):
        name, decoder = decoders[int.from_bytes(data[:1]) % len(decoders)]
        try:
            decoder.check(data[1:])
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = folder / f"fault-{name}-{type(error).__name__}-{place.name}-{place.lineno}"
            if not fault.exists():
                fault.write_bytes(data[1:])
                print(f"FAULT {fault}\n{traceback.format_exc()}", file=sys.stderr)

    options = [f"-dict={dictionary}", f"-artifact_prefix={folder}/", "-max_len=8192", "-timeout=30"]
    atheris.Setup([sys.argv[0], *options, "-print_final_stats=1", *for_libfuzzer, str(corpus)], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
