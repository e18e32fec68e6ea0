"""Listing a folder's documents, and opening them."""

import errno
import os
import random
import subprocess

import pytest

from bondgate.text.folders import Skipped, open_file, scan
from bondgate_contracts.base import limits
from support.samples import fails


def write(folder, files):
    for name, text in (files if isinstance(files, dict) else dict.fromkeys(files, "Text.")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def reasons(folder):
    return {each.path: each.reason for each in scan(folder).skipped}


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=folder, env=environment, check=True, capture_output=True).stdout


def seen_by_git(folder):
    names = git(folder, "ls-files", "-z", "--others", "--exclude-standard").decode().split("\0")
    return sorted(name for name in names if name.endswith((".md", ".txt")))


def test_documents_are_titled_by_their_paths(tmp_path):
    listing = scan(write(tmp_path, ["b.txt", "a/cafe\u0301.MD", "a/b/c.markdown", "d.mdx"]))
    assert (list(listing.files), listing.skipped) == (["a/b/c.markdown", "a/caf\u00e9.MD", "b.txt", "d.mdx"], [])
    source = open_file(tmp_path, listing.files["a/caf\u00e9.MD"])
    assert (source.name, source.data) == ("a/caf\u00e9.MD", b"Text.")


def test_a_listing_changes_only_when_a_file_does(tmp_path):
    before = scan(write(tmp_path, ["a.md", "b.md", "c.png"]))
    open_file(tmp_path, before.files["a.md"])
    assert scan(tmp_path) == before
    after = scan(write(tmp_path, {"a.md": "Other text."}))
    assert {each.path for each in set(after.files.values()) - set(before.files.values())} == {"a.md"}


def test_everything_skipped_is_named_once_with_its_reason(tmp_path):
    long = "/".join(["x" * 200] * 3)
    write(tmp_path, ["a.log", ".hidden/a.md", ".git/a.md", "build/a/b.md", "a.md~", "~$a.md", "#a.md#", f"{long}/a.md"])
    write(tmp_path, {".gitignore": "# output\nbuild/", "a\x1b\n.md": "", os.fsdecode(b"caf\xe9/a.md"): ""})
    os.mkfifo(tmp_path / "pipe.md")
    assert reasons(tmp_path) == {
        "a.log": "not Markdown or text (.md, .markdown, .mdx, .txt)",
        ".hidden": "hidden",
        ".gitignore": "hidden",
        "build": "ignored by .gitignore, line 2",
        "a.md~": "an editor's temporary file",
        "~$a.md": "an editor's temporary file",
        "#a.md#": "an editor's temporary file",
        long: "its path is longer than 500 characters",
        "a\\x1b\\n.md": "its name holds a control character",
        "caf\\xe9": "its name is not valid UTF-8",
        "pipe.md": "not a regular file",
    }
    listing = scan(tmp_path)
    assert (listing.files, any(each.keeps for each in listing.skipped)) == ({}, False)


def test_names_that_give_one_title_are_both_skipped(tmp_path):
    listing = scan(write(tmp_path, ["\u00e9/a.md", "e\u0301/a.md", "e\u0301/b.md"]))
    assert list(listing.files) == ["\u00e9/b.md"]
    assert listing.skipped == [Skipped("\u00e9/a.md", "2 files have this name, in different Unicode forms", True)]


def test_no_link_is_followed_except_the_folder_itself(tmp_path):
    write(tmp_path, ["docs/a.md", "outside/b.md"])
    links = {"out.md": "../outside/b.md", "out": "../outside", "loop": ".", "in.md": "a.md", "broken.md": "gone"}
    for name, target in links.items():
        (tmp_path / "docs" / name).symlink_to(target)
    (folder := tmp_path / "link").symlink_to("docs")
    assert reasons(folder) == dict.fromkeys(links, "a symbolic link, which is not followed")
    assert [open_file(folder, each).name for each in scan(folder).files.values()] == ["a.md"]


@pytest.mark.parametrize("moved", ["sub", "sub/a.md"])
def test_a_link_that_appears_after_the_scan_is_not_followed(tmp_path, moved):
    folder = write(tmp_path / "docs", ["sub/a.md"])
    version = scan(folder).files["sub/a.md"]
    (folder / moved).symlink_to((folder / moved).rename(tmp_path / "outside"))
    with fails("invalid_candidate", "sub/a.md: a symbolic link has taken its place"):
        open_file(folder, version)


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        (os.mkfifo, "changed since"),
        (os.mkdir, "changed since"),
        (lambda path: path.write_text("Other text."), "changed since"),
        (lambda path: None, "cannot be read: No such file"),
    ],
)
def test_only_the_listed_version_is_opened(tmp_path, replace, message):
    version = scan(write(tmp_path, ["a.md"])).files["a.md"]
    (tmp_path / "a.md").unlink()
    replace(tmp_path / "a.md")
    with fails("invalid_candidate", f"a.md: {message}"):
        open_file(tmp_path, version)


def test_a_file_over_the_limit_is_refused(tmp_path):
    os.truncate(write(tmp_path, ["a.md"]) / "a.md", limits.INPUT_FILE_BYTES_MAX + 1)
    with fails("too_large", "a.md: larger than"):
        open_file(tmp_path, scan(tmp_path).files["a.md"])


@pytest.mark.parametrize(("name", "message"), [("gone", "No such file"), ("a.md", "Not a directory")])
def test_a_missing_folder_is_refused(tmp_path, name, message):
    with fails("invalid_input", f"{name}: cannot be read: {message}"):
        scan(write(tmp_path, ["a.md"]) / name)


def deny(monkeypatch, name):
    """File modes do not stop root, so fail the system call."""
    real = os.open

    def guarded(path, *arguments, **options):
        if path == name:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded)


@pytest.mark.parametrize(("denied", "named"), [("sub", ""), (".gitignore", "sub/.gitignore: ")])
def test_what_cannot_be_looked_at_keeps_its_documents(tmp_path, monkeypatch, denied, named):
    write(tmp_path, ["a.md", "sub/b.md", "sub/.gitignore"])
    deny(monkeypatch, denied)
    listing = scan(tmp_path)
    assert list(listing.files) == ["a.md"]
    assert listing.skipped == [Skipped("sub", f"{named}cannot be read: Permission denied", keeps=True)]


def test_a_folder_whose_gitignore_cannot_be_read_is_refused(tmp_path, monkeypatch):
    write(tmp_path, ["a.md", ".gitignore"])
    deny(monkeypatch, ".gitignore")
    with fails("invalid_input", ".gitignore: cannot be read"):
        scan(tmp_path)


def test_a_gitignore_with_too_many_lines_is_refused(tmp_path):
    with fails("too_large", ".gitignore: more than the limit of 20,000 lines"):
        scan(write(tmp_path, {"a.md": "", ".gitignore": "b\n" * 500_000}))


def test_a_gitignore_that_is_a_pipe_or_a_link_is_not_read(tmp_path):
    write(tmp_path, {"a.md": "", "sub/b.md": "", "rules": "*"})
    os.mkfifo(tmp_path / ".gitignore")
    (tmp_path / "sub/.gitignore").symlink_to("../rules")
    assert list(scan(tmp_path).files) == ["a.md", "sub/b.md"]


@pytest.mark.home
def test_rules_of_parent_folders_count_only_within_their_repository(tmp_path):
    write(tmp_path, {".gitignore": "a.md\nbuild", "docs/a.md": "", "build/docs/b.md": ""})
    assert list(scan(tmp_path / "docs").files) == ["a.md"]
    git(tmp_path, "init")
    assert reasons(tmp_path / "docs") == {"a.md": "ignored by ../.gitignore, line 1"}
    assert reasons(tmp_path / "build/docs") == {"b.md": "ignored by ../../.gitignore, line 2"}
    git(tmp_path / "docs", "init")
    assert list(scan(tmp_path / "docs").files) == list(scan(tmp_path / "docs/../docs").files) == ["a.md"]
    assert list(scan(tmp_path).files) == ["docs/a.md"]


FOLDERS = ["", "a/", "a/b/", "a/b/a/", "b/", "b/x.md/", "c /"]
NAMES = ["x.txt", "y.md", "1.md", "#h.md", "!n.md", "\u00e0.md", "[y].md"]
GLOBS = [
    *("*", "**", "***", "*/", "**/", "/*", "/**", "/*/", "/", "a", "a/", "/a", "/a/", "b", "b/", "b/  ", "a//", "a/b"),
    *("a/*", "a/**", "a/**/", "a/*/", "**/b", "**/b/**", "a/**/y.md", "*/y.md", "a**", "a/**.md", "*.md", "*.md/"),
    *("*.txt", "y.md", "/y.md", "y.md  ", " y.md", "Y.md", "?.md", "??.md", "[xy].*", "[!y].md", "[^y].md", "[0-9].md"),
    *("#h.md", "\\#h.md", "\\!n.md", "\\[y].md", "[", "[z-a]", "y.md\\", "c\\ ", "c ", "\u00e0.md", "./y.md", ""),
    *("[[:digit:]].md", "[![:alpha:]].md", "[[:lower:]1].*", "a[!x]y.md", "***/y.md", "[[:punct:]]*"),
]


@pytest.mark.home
@pytest.mark.parametrize("seed", range(4))
def test_gitignore_agrees_with_git(tmp_path, seed):
    chance = random.Random(seed)
    git(write(tmp_path, [folder + name for folder in FOLDERS for name in NAMES]), "init")
    for _ in range(40):
        rules = {}
        for folder in ("", "a/", "a/b/"):
            lines = [chance.choice(["", "", "!"]) + each for each in chance.sample(GLOBS, chance.randint(0, 4))]
            rules[f"{folder}.gitignore"] = chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines)
        write(tmp_path, rules)
        for folder in (tmp_path, tmp_path / "a/b"):
            assert list(scan(folder).files) == seen_by_git(folder), rules
