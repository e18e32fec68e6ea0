"""Options and arguments that several commands take."""

import re
from pathlib import Path
from typing import Annotated, Any, Final

import typer

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Right, Role

_SECONDS_IN: Final = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_duration(typed: str | float) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", str(typed).strip().lower())
    if not found:
        raise typer.BadParameter("give a duration such as 90s, 30m or 8h")
    return float(found[1]) * _SECONDS_IN[found[2]]


def duration_option(name: str, text: str, metavar: str = "SECONDS") -> Any:
    return typer.Option(name, parser=parse_duration, metavar=metavar, help=text, show_default=False)


HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The home. Default: BONDGATE_HOME, else your data directory."),
]
AsOption = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="Who acts. Default: whoever here has the role.")
]
AdminOption = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="The administrator who does this. Default: the only one.")
]
FollowOption = Annotated[
    bool | None,
    typer.Option("--follow/--no-follow", help="Take signed changes of trust and policies. Default: as before."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value, also on failure.")]
PolicyIdOption = Annotated[
    str | None, typer.Option("--policy-id", metavar="ID", help="Needed where there is more than one policy.")
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="The agent that the gateway vouches for.")
]
SessionOption = Annotated[
    str | None,
    typer.Option("--session", metavar="ID", help="The model session. Default: BONDGATE_SESSION, else a new one."),
]
BondArgument = Annotated[str, typer.Argument(metavar="BOND", help="A bond's id, or the start of one.")]
OptionalBond = Annotated[str | None, typer.Argument(metavar="[BOND]", help="A bond's id, or the start of one.")]
ItemOption = Annotated[
    str | None, typer.Option("--item", metavar="DIGEST", help="Every bond that holds this item's text; see `find`.")
]
TextOption = Annotated[
    str | None, typer.Option("--text", metavar="TEXT", help="Every bond with an item that has these words; - is stdin.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
OutOption = Annotated[Path, typer.Option("--out", metavar="FILE", help="A new file. None is ever overwritten.")]
ActingAgentOption = Annotated[str, typer.Option("--agent", metavar="NAME", help="The agent that acts.")]
ArgumentsOption = Annotated[str, typer.Option("--args", metavar="JSON", help="The action's exact arguments.")]
BondOrRequestArgument = Annotated[
    str, typer.Argument(metavar="BOND", help="The id of a bond or of a waiting action, or the start of one.")
]
RoleArgument = Annotated[
    Role, typer.Argument(metavar="ROLE", help="service, operator, gateway, executor, receiver, console or issuer.")
]
NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="Lowercase letters, digits and hyphens.")]
AudienceOption = Annotated[str | None, typer.Option(metavar="NAME", help="For a receiver: whose bonds it takes.")]
ReceiverOption = Annotated[str | None, typer.Option(metavar="NAME", help="For a gateway or an issuer: its receiver.")]
AgentsOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="For a gateway: speak for these agents only.")
]
ActionPoliciesOption = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="For an executor: redeem blocks of these action policies only.")
]
MayOption = Annotated[
    list[Right] | None,
    typer.Option(metavar="RIGHT", help="For an operator: read, review, recall or administer. Default: all."),
]
ConsoleOption = Annotated[
    str | None, typer.Option("--console", metavar="NAME", help="The hosted console, where there is more than one.")
]
TlsCertOption = Annotated[Path | None, typer.Option(metavar="FILE", help="With --listen: the certificate chain.")]
TlsKeyOption = Annotated[Path | None, typer.Option(metavar="FILE", help="With --listen: its private key.")]
BehindProxyOption = Annotated[
    bool, typer.Option("--behind-tls-proxy", help="Allow plain HTTP off loopback: a proxy does the TLS.")
]
AllowHostOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A host name by which clients reach this server.")
]
PassphraseOption = Annotated[bool, typer.Option("--passphrase", help="For an operator: lock the key.")]
CollectionOption = Annotated[
    str | None, typer.Option("--collection", metavar="NAME", help="A synced folder's documents.")
]


def values_by_item(usage: str, options: list[str]) -> dict[str, str]:
    """Parse a repeated option of the form ITEM_ID=VALUE. A refusal quotes none of it, since it may be item text."""
    pairs = [option.partition("=") for option in options]
    values = {item_id: value for item_id, _, value in pairs if re.fullmatch("[A-Za-z0-9-]{1,64}", item_id) and value}
    if len(values) != len(options):
        raise Refused(Reason.INVALID_INPUT, f"write {usage}, once for an item")
    return values
