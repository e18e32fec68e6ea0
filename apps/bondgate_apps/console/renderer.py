"""The Jinja environment. Every printed value is escaped, and has its invisible characters spelled out."""

import json
import time
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bondgate_apps.console.highlights import highlighted, marked
from bondgate_apps.shared.drop_reasons import DROP_REASONS
from bondgate_apps.shared.editions import describe_changes
from bondgate_apps.shared.id_lists import IDS_SHOWN
from bondgate_apps.shared.lineage_tree import lineage_trees
from bondgate_apps.shared.org_text import describe_effect, describe_reach, describe_value
from bondgate_apps.shared.rule_text import describe_rule
from bondgate_apps.shared.times import local_time, spoken_duration, time_left
from bondgate_apps.shared.visible import visible
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.editions import TITLE_ID


def _make_visible(value: object) -> str:
    return value if isinstance(value, Markup) else visible(str(value))


_TEMPLATES: Final = Environment(
    loader=PackageLoader("bondgate_apps.console"),
    autoescape=True,
    finalize=_make_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"ids_shown": IDS_SHOWN, "title_id": TITLE_ID}
_TEMPLATES.filters |= {
    "counted": count,
    "duration": spoken_duration,
    "rule_text": describe_rule,
    "indented_json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "marked": marked,
    "highlighted": highlighted,
    "changes_in_words": describe_changes,
    "drop_reason": DROP_REASONS.get,
    "lineage_trees": lineage_trees,
    "problem": lambda error: str(error).replace("see `bondgate health`", "the Health page shows what is running"),
    "sentence": lambda text: f"{text}{'' if str(text).endswith(('.', '?')) else '.'}",
    "short": short,
    "org_value": describe_value,
    "org_effect": describe_effect,
    "org_reach": describe_reach,
    "local_time": local_time,
    "time_left": lambda deadline: time_left(deadline, now=time.time()),
    "words": lambda code: str(code).replace("_", " "),
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
