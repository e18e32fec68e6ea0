"""A pytest plugin: which tests are quick, which store they use, and in what order the files run."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from bondgate_apps.shared.launch import bondgate_command
from support import stores
from support.samples import ROOT

# Fixtures that start a home or install a package. A test that uses one, even through another fixture, is marked `home`.
SLOW_FIXTURES = {"_deployment", "running", "pages", "services", "postgres"}
SIMULATED_FILES = {"test_disorder.py", "test_late_decision.py", "test_retention.py"}
# What a quick test may start, besides OPA: none of these runs a home.
QUICK_COMMANDS = [
    bondgate_command("serve"),
    bondgate_command("mcp"),
    [sys.executable, str(ROOT / "docs/examples/replay.py")],
]
# These start first, longest first, so that no core is left with a long file at the end.
LONGEST_FILES = [
    "test_operations.py",
    "test_official_servers.py",
    "test_upgrade.py",
    "test_machine_faults.py",
    "test_key_changes.py",
    "test_standbys.py",
    "test_store_migration.py",
    "test_obedient_model.py",
    "test_tutorial.py",
    "test_failing_closed.py",
    "test_installed.py",
    "test_console_accessibility.py",
    "test_console_recall.py",
    "test_console.py",
    "test_hosted_console.py",
    "test_confinement.py",
    "test_short_run.py",
    "test_mcp_actions.py",
    "test_running.py",
    "test_incidents.py",
    "test_originals.py",
    "test_disorder.py",
]

_quick_test = None


def pytest_addoption(parser):
    parser.addoption("--store", choices=["sqlite", "postgres"], default="sqlite", help="where workers' stores are")


def pytest_configure(config):
    os.environ[stores.VARIABLE] = config.getoption("--store")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by the marker.
def pytest_collection_modifyitems(config, items):
    if stores.uses_postgres():
        config.hook.pytest_deselected(items=[test for test in items if not _runs_on_postgres(test)])
        items[:] = filter(_runs_on_postgres, items)
    for test in items:
        if stores.uses_postgres() or SLOW_FIXTURES.intersection(test.fixturenames):
            test.add_marker("home")
    slow_files = {test.path for test in items if test.get_closest_marker("home")}
    rank = {name: place for place, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda test: (rank.get(test.path.name, len(rank)), test.path not in slow_files))


def _runs_on_postgres(test):
    """Only the shared home and the simulated ones follow `--store`."""
    follows = "_deployment" in test.fixturenames or test.path.name in SIMULATED_FILES
    return follows and not test.get_closest_marker("sqlite")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Covers the test's fixtures too, whatever their scope."""
    global _quick_test
    _quick_test = None if item.get_closest_marker("home") else item
    try:
        return (yield)
    finally:
        _quick_test = None


def _is_quick(command):
    return (
        Path(command[0]).name == "opa"
        or command[1:] in (["--version"], ["version"])
        or any(command[: len(allowed)] == allowed for allowed in QUICK_COMMANDS)
        or not shutil.which(command[0])
    )


def _refuse_slow_programs(event, arguments):
    """Keeps the quick set quick: an unmarked test fails if it starts a bus, a worker, a browser or an installer."""
    if event == "subprocess.Popen" and _quick_test and not _is_quick(command := [str(each) for each in arguments[1]]):
        pytest.fail(f"{_quick_test.name} starts {command}; mark it with @pytest.mark.home")


sys.addaudithook(_refuse_slow_programs)
