"""`bondgate policy`: add, replace and check context policies."""

from pathlib import Path
from typing import Annotated, Final

import typer

from bondgate.bus.courier import deliver_changes
from bondgate.calls.impact import new_warnings
from bondgate_apps.cli.administration import delay_at_followers, finish_change, home_to_change, unchecked_warning
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.local_opa import evaluate_locally, load_and_check_policy
from bondgate_apps.cli.options import AdminOption, AsOption, HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import present, print_json
from bondgate_apps.cli.prompts import confirm, confirm_on_terminal
from bondgate_apps.cli.views.verdicts import show_verdicts
from bondgate_apps.shared.optional import optional_result
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_contracts.audit.status import State
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Right, Role

_LOOKUP_SECONDS: Final = 3
PolicyArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A policy, in YAML.")]


@async_command
async def add(
    file: PolicyArgument, admin: AdminOption = None, home_path: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Add a policy to the home. Running workers follow.

    Example: bondgate policy add vendor.yaml
    """
    from bondgate_deploy.config.home_policies import add_policy

    home = home_to_change(home_path, admin)
    await load_and_check_policy(file)
    policy = add_policy(home, file)
    trust, rules = home.trust(), policy.review_rules
    if not trust.receivers_of(policy.audience):
        echo_err(f"No receiver serves its audience yet: bondgate add receiver NAME --audience {policy.audience}")
    eligible = sum(rules.admits(each.name) for each in trust.having_right(Right.REVIEW))
    if eligible < rules.quorum:
        echo_err(f"Its quorum is {rules.quorum}, with {count(eligible, 'operator')} here: bondgate add operator NAME")
    result = {"policy_id": policy.policy_id, "policy_digest": policy.digest}
    present(result, as_json, lambda _: echo(f"Added the policy {policy.policy_id}, with the digest {policy.digest}."))
    await deliver_changes(home)


@async_command
async def replace(
    file: PolicyArgument,
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a policy. It says first how many live bonds that will end.

    Example: bondgate policy replace vendor.yaml
    """
    from bondgate_deploy.config.home_policies import replace_policy

    policy, ending, standing = (await load_and_check_policy(file)).policy, 0, 0
    unchecked: list[str] = []
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        for warning in (warnings := new_warnings(gate.home, gate.home.trust(), [policy])):
            echo_err(f"After this, {warning}.")
        if gate.home.policy(policy.policy_id).digest != policy.digest:
            listed = await optional_result(gate.standing_approvals(), _LOOKUP_SECONDS)
            standing = sum(each.policy_id == policy.policy_id for each in listed.value or ())
            try:
                own = [each for each in await gate.statuses(State.LIVE) if each.policy_id == policy.policy_id]
                unchecked = [each.bond_id for each in own if each.state is State.ARCHIVED]
                ending = len(own) - len(unchecked)
            except Unavailable as error:
                confirm(f"This ends the policy's live bonds, which cannot be counted: {error}.", yes, as_json)
    if ending or unchecked:
        live = f"{count(ending, 'live bond')}, and " * bool(ending)
        warning = f"This ends {live}the policy's standing approvals."
        warning += delay_at_followers(gate.home) * bool(ending)
        echo_err(warning := f"{warning} {unchecked_warning(unchecked)}" if unchecked else warning)
        confirm(warning, yes, as_json)
    elif standing or warnings:
        if standing:
            echo_err(f"This ends {count(standing, 'standing approval')}.")
        confirm_on_terminal(yes, as_json)
    gate.home.actor = gate.name if name else None
    replace_policy(gate.home, file)
    result = {"policy_id": policy.policy_id, "policy_digest": policy.digest, "ended": ending}
    present(result, as_json, lambda _: echo(f"The policy {policy.policy_id} now has the digest {policy.digest}."))
    await finish_change(gate.home, has_login=False)


@async_command
async def check(
    file: PolicyArgument,
    candidate: Annotated[Path | None, typer.Option(metavar="FILE", help="Items to try, as for `submit`.")] = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a policy file and its examples, and see what it would say of approved items. Needs no home.

    Example: bondgate policy check policy.yaml --candidate notes.md
    """
    from bondgate.text.documents import Defaults, open_document, read_items

    checked = await load_and_check_policy(file)
    policy = checked.policy
    items = read_items(open_document(candidate), policy, Defaults.of(policy)) if candidate else []
    verdicts = await evaluate_locally(policy, items) if items else []
    if as_json:
        found = {"examples": checked.examples, "warnings": checked.warnings}
        result = {"policy_id": policy.policy_id, "policy_digest": policy.digest, "items": verdicts}
        print_json(result | {name: value for name, value in found.items() if value})
        return
    echo(f"The policy {policy.policy_id} is valid. Its digest is {policy.digest}.")
    if checked.examples:
        echo(f"It gives the expected result for {count(checked.examples, 'example')}.")
    if items:
        show_verdicts(items, verdicts, policy)
