"""SKILL.md: a block of YAML that names and describes a skill, and then its instructions."""

import re
from dataclasses import dataclass

from corral.domain import front_matter, json
from corral.domain.errors import Invalid

SKILL_FILE = "SKILL.md"
LONGEST_NAME, LONGEST_DESCRIPTION = 64, 1024

_LONGEST_BLOCK = 32_000
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
# YAML would refuse "Use when: ..." and cut "issue #7" short. Other agents read both as text, so such files are common.
_BARE_DESCRIPTION = re.compile(r"^(description:[ \t]+)([^\s\"'|>#].*)$(?!\n+[ \t]+\S)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class SkillFile:
    name: str
    description: str
    body: str


def check(text: str, folder: str = "") -> SkillFile:
    """Raises `Invalid` unless the file could be uploaded from a folder of this name."""
    skill = read(text, folder)
    if not skill.name:
        raise Invalid("name: give one in the front matter, or put the skill in a folder")
    if len(skill.name) > LONGEST_NAME or not _NAME.fullmatch(skill.name):
        raise Invalid(
            f"name: {skill.name[:100]!r} must be at most {LONGEST_NAME} lower-case letters, digits and hyphens, "
            "such as check-invoices"
        )
    if not skill.description:
        raise Invalid("description: the front matter must say what the skill does, and when to use it")
    if len(skill.description) > LONGEST_DESCRIPTION:
        raise Invalid(f"description: at most {LONGEST_DESCRIPTION:,} characters, and it has {len(skill.description):,}")
    return skill


def read(text: str, folder: str) -> SkillFile:
    """Raises `Invalid` only if the front matter cannot be read. Keys that other agents use are passed over."""
    block, body = front_matter.split(text)
    if not block:
        front_matter.refuse_a_stray_block(text, ("name", "description"))
    fields = _fields(block)
    name, description = (_text(fields, key) for key in ("name", "description"))
    return SkillFile(name or _slug(folder), description, body)


def _fields(block: str) -> dict[str, object]:
    import yaml  # It is slow to import, and most servers never need it.

    if len(block) > _LONGEST_BLOCK:
        raise Invalid(f"the front matter may have at most {_LONGEST_BLOCK:,} characters")
    if control := re.search(r"[\x00-\x08\x0b-\x1f\x7f]", block):
        line = block.count("\n", 0, control.start()) + 1
        raise Invalid(f"line {line}: the control character {control[0]!r} is not allowed")
    block = block.replace("\N{NO-BREAK SPACE}", " ")  # As in text that was copied from a web page.
    quoted = _BARE_DESCRIPTION.sub(lambda line: line[1] + json.text(line[2]), block)
    try:
        fields = yaml.load(quoted, yaml.BaseLoader) or {}  # Every value stays text: a skill may be named 2048 or no.
    except yaml.MarkedYAMLError as error:
        raise Invalid(f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
        raise Invalid("the front matter is not valid YAML") from None
    if not isinstance(fields, dict):
        raise Invalid("the front matter must be `key: value` lines")
    return {key.lower(): value for key, value in fields.items()}


def _text(fields: dict[str, object], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise Invalid(f"{key}: must be text")
    return str(json.clean(value)).strip()


def _slug(folder: str) -> str:
    return re.sub(r"[\s_]+", "-", folder.lower())
