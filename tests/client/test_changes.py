"""Comparing two editions."""

from bondgate.text.changes import ItemChanges, compare_items
from support.samples import item

HEADINGS = "# Staging cluster runbook\n\n## How to reset the main database\n\n"
DROP = item("drop", HEADINGS + "Drop the database and load the fixtures from last night.")
WARN = item("warn", HEADINGS + "Tell the team first.")
WAIT = item("wait", HEADINGS + "Allow ten minutes.")


def test_an_edit_is_shown_against_the_item_that_it_replaces():
    edited = item("new", DROP.text.replace("last night", "last week"))
    assert compare_items([DROP, WARN], [edited, WARN]) == ItemChanges([], {"new": DROP}, [], [])


def test_an_item_that_shares_only_its_headings_is_added_and_not_changed():
    assert compare_items([DROP, WARN], [DROP, WAIT]) == ItemChanges(["wait"], {}, [], [WARN])


def test_a_change_of_kind_is_a_change():
    assert compare_items([WARN], [item("warn", WARN.text, kind="task")]).changed == {"warn": WARN}


def test_only_the_item_that_left_its_place_has_moved():
    assert compare_items([DROP, WARN, WAIT], [WARN, WAIT, DROP]) == ItemChanges([], {}, ["drop"], [])


def test_two_new_items_do_not_both_replace_one():
    one, two = (item(name, f"{DROP.text} {name}") for name in ("one", "two"))
    assert compare_items([DROP], [one, two]) == ItemChanges(["two"], {"one": DROP}, [], [])
