"""`make mutation`: change the pure decision modules in one place at a time, and see whether the unit tests notice."""

import argparse
import ast
import copy
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONTRACTS = """
    actions/arguments actions/blocks audit/evidence base/merkle audit/status audit/trail base/encoding
    bonds/approvals bonds/candidate bonds/capsule bonds/lease bonds/phrases bonds/delivery bonds/policy
    bonds/quorum bonds/revocation bonds/text_match identity/passkeys identity/signatures identity/trust wire/requests
"""
MODULES = {name: f"contracts/bondgate_contracts/{name}.py" for name in CONTRACTS.split()}
POLICIES = "action_rules constraints/arguments constraints/paths constraints/unmatched constraints/urls"
MODULES |= {name: f"policies/bondgate_policies/{name}.py" for name in POLICIES.split()}
TESTS = [
    "tests/contracts",
    "tests/policies/test_action_rules.py",
    "tests/policies/test_constraints.py",
    "tests/policies/test_policy_files.py",
    "tests/client/test_kernel.py",
]
CPU_SECONDS_MAX = 60  # A mutant that loops for ever is killed at this limit.

NEGATED = [(ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn), (ast.Lt, ast.GtE), (ast.Gt, ast.LtE)]
BOUNDARY_MOVED = [(ast.Lt, ast.LtE), (ast.Gt, ast.GtE)]
SWAPS = [swap for a, b in [*NEGATED, *BOUNDARY_MOVED, (ast.And, ast.Or)] for swap in ((a, b), (b, a))]


def swaps_of(operator):
    return [new() for old, new in SWAPS if isinstance(operator, old)]


def replacements(node):
    """Each node that could stand in for this one, with one change."""
    match node:
        case ast.Compare(left, operators, others):
            for n, operator in enumerate(operators):
                for new in swaps_of(operator):
                    yield ast.Compare(left, [*operators[:n], new, *operators[n + 1 :]], others)
        case ast.BoolOp(operator, values):
            yield ast.BoolOp(*swaps_of(operator), values)
        case ast.UnaryOp(ast.Not(), operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
        case ast.Raise():
            yield ast.Pass()
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(_, name))) if name.lstrip("_").startswith("require_"):
            yield ast.Pass()


def mutants(source):
    """Each mutant's line, a description of its change, and its source."""
    tree = ast.parse(source)
    frozen = [node.value for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "frozen"]
    for node in ast.walk(tree):
        for new in () if node in frozen else replacements(node):
            mutant = copy.deepcopy(tree, memo={id(node): new})  # The memo makes `new` the copy of `node`.
            yield node.lineno, f"{ast.unparse(node)[:70]} -> {ast.unparse(new)[:70]}", ast.unparse(mutant)


def run_tests(checkout):
    """The copy's packages come first on the import path, ahead of the installed ones."""
    packages = os.pathsep.join(str(checkout / name) for name in ("contracts", "policies"))
    return subprocess.run(
        [sys.executable, "-m", "pytest", "--exitfirst", "--failed-first", "--tb=line", "-m", "not home", *TESTS],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": packages, "PYTHONDONTWRITEBYTECODE": ""},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_MAX, CPU_SECONDS_MAX)),
        capture_output=True,
        text=True,
    )


def rewrite(path, source):
    """Python would take its compiled copy for current if the size and the second were the same."""
    path.write_text(source)
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
        compiled.unlink()


def try_module(checkout, name):
    """Print the module's survivors and score. Returns how many mutants were killed, and how many there were."""
    path = checkout / MODULES[name]
    original, killed, total = path.read_text(), 0, 0
    for line, change, source in mutants(original):
        rewrite(path, source)
        total += 1
        if run_tests(checkout).returncode:
            killed += 1
        else:
            print(f"survived {MODULES[name]}:{line}: {change}", flush=True)
    rewrite(path, original)
    print(f"{name}: {killed}/{total} killed", flush=True)
    return killed, total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"default: all of {', '.join(MODULES)}")
    names = parser.parse_args().modules or list(MODULES)
    if unknown := [name for name in names if name not in MODULES]:
        parser.error(f"unknown module {unknown[0]}; choose from {', '.join(MODULES)}")
    with tempfile.TemporaryDirectory(prefix="bondgate-mutation-") as folder:
        checkout = shutil.copytree(ROOT, Path(folder) / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if (unchanged := run_tests(checkout)).returncode:
            raise SystemExit(f"{unchanged.stdout}{unchanged.stderr}The tests fail without any mutation.")
        killed, total = map(sum, zip(*(try_module(checkout, name) for name in names), strict=True))
    print(f"In all: {killed}/{total} killed")


if __name__ == "__main__":
    main()
