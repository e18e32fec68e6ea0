"""Documents and folders in the shared home, under a policy of their own."""

import pytest

from bondgate.calls.editions import renew_edition
from support.deployment import eventually
from support.samples import word
from support.stores import run_sql

OPERATOR = ("--as", "operator-1")


async def renewed(people, bond):
    progress = await renew_edition(people.service, bond)
    assert (await people.service.wait(progress.bond_id, 30)).state == "live"
    return progress.bond_id


def end_approval(home, given):
    """Do what the reviewer does when a standing approval's time is up."""
    run_sql(home, "reviewer", "DELETE FROM standing WHERE id = ?", given.standing_approval)


class Library:
    """Shortcuts for one test's documents. `tag` is a word that no other test's text has."""

    def __init__(self, people, policy_id, folder):
        self.people, self.policy_id, self.folder, self.tag = people, policy_id, folder, word()
        self.title, self.collection = f"{self.tag}.md", folder.name
        folder.mkdir()

    async def submit(self, *items, title=None, **options):
        return await self.people.submit(*items, policy_id=self.policy_id, title=title or self.title, **options)

    async def live(self, *items, title=None, **options):
        return await self.people.live(*items, policy_id=self.policy_id, title=title or self.title, **options)

    async def texts(self, title=None, **options):
        return [each.text for each in (await self.people.gateway.read(title=title or self.title, **options)).items]

    async def unsettled(self, bond, operator="operator-1"):
        return [each.id for each in (await self.people[operator].show(bond)).items if each.standing is None]

    def write(self, name, *paragraphs):
        """Write a file, and return its title."""
        path = self.folder / self.tag / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join(paragraphs) + "\n")
        return f"{self.tag}/{name}"

    async def sync(self, **options):
        report = await self.people.service.sync(self.folder, policy_id=self.policy_id, **options)
        self.skipped = {each.path.removeprefix(f"{self.tag}/"): each.reason for each in report.skipped}
        return {each.title.removeprefix(f"{self.tag}/"): each for each in report.documents}

    async def approve(self, **options):
        return await self.all_live(await self.people.operator.approve_collection(self.collection, **options))

    async def all_live(self, answers):
        for each in answers.documents:
            assert (await self.people.service.wait(each.bond_id, 30)).state == "live"
        return answers

    async def withdraw(self, approval_id):
        async def is_gone():
            return all(each.id != approval_id for each in await self.people.operator.standing_approvals())

        await self.people.operator.withdraw(approval_id)
        await eventually(is_gone)

    async def has_ended(self, title):
        """Wait until the reviewer knows that a document's approved edition has ended."""

        async def look():
            return not any(each.title == title and each.current for each in await self.people.operator.documents())

        await eventually(look)


@pytest.fixture
def library_under(people, policy_added, tmp_path):
    def make(review=None, **changes):
        policy_id = f"docs-{word(6)}"
        policy_added(policy_id, review={"max_standing_seconds": 3600} | (review or {}), **changes)
        return Library(people, policy_id, tmp_path / policy_id)

    return make


@pytest.fixture
def library(library_under):
    return library_under()
