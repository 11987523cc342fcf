"""What a tool call does, without the arguments that differ from one time to the next."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from corral.domain.events.calls import ContextToolUse, ToolUse, Use

_LONGEST_SCRIPT = 4000


def _named(names: str) -> frozenset[str]:
    return frozenset(name.strip() for name in names.split(","))


_LOOKING = _named("""
    ls, ll, cd, pwd, cat, head, tail, less, more, wc, grep, egrep, rg, ag, find, fd, tree, stat, file, which, type,
    whoami, id, date, uname, hostname, env, printenv, du, df, free, ps, top, uptime, nproc, sort, uniq, cut, tr, awk,
    jq, xargs, diff, seq, sleep, true, false, test, [, [[, :, set, export, unset, source, ., exit, clear, history,
    pushd, popd, read, glob, web_search, web_fetch, for, done, fi, case, esac, }, command, basename, dirname, realpath,
    git status, git diff, git log, git show, git branch, git blame, git grep, git ls-files, git rev-parse, git remote
""")
_EVERYDAY = _named("""
    git add, git commit, git checkout, git switch, git pull, git push, git fetch, git stash, git init, git clone,
    git config, pytest, unittest, tox, ruff check, ruff format, mypy, black, flake8, pip install, venv, uv sync,
    npm install, npm ci, npm test, npm build, npm lint, yarn, yarn install, yarn test, pnpm install, pnpm test, jest,
    vitest, tsc, eslint, prettier, cargo build, cargo check, cargo test, cargo fmt, cargo clippy, go build, go test,
    go vet, make, make test, make lint, make build, mvn test, gradlew test
""")
_WITH_SUBCOMMANDS = _named("""
    git, gh, npm, pnpm, yarn, pip, uv, poetry, cargo, go, make, just, docker, podman, kubectl, helm, terraform, aws,
    gcloud, az, apt, apt-get, systemctl, ruff, mvn, gradle, gradlew, dotnet, bundle, rails, rake, manage.py, alembic
""")
_ON_FILES = _named("echo, printf, cat, tee, sed, cp, mv, rm, mkdir, touch, chmod, ln")
_INTERPRETERS = _named("python, node, bash, sh, ruby, perl")
_GROUPS = _named("compose, pr, release, rollout, s3")

# What stands before the program that does the work, with its options.
_PREFIX = re.compile(
    r"(?:(?:-\S+|\w+=\S*|sudo|time|env|nohup|exec|if|then|else|elif|do|while|until|!|\{|timeout \S+|npx|uvx"
    r"|(?:uv|poetry|pipenv|pdm) run|(?:bundle|pnpm) exec) )*"
)
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n.*?(?:^\s*\2$|\Z)", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#[^\n'\"]*$|^\s*#.*$", re.MULTILINE)
_INLINE = re.compile(r"\b(?:python[\d.]*|node|bash|sh|ruby|perl) +(?:-[ce]\b|-? *<<)")
_IDLE_REDIRECTION = re.compile(r"\d*>&\d|[\d&]*> ?/dev/null|2>\S+")
_SEPARATORS = "();&|\n"
_WORD = re.compile(r"[a-z][a-z:_-]*")


@dataclass(frozen=True, slots=True)
class Action:
    name: str
    """Such as `git tag`, `pg_dump` or `change CHANGELOG.md`."""
    verb: str | None = None
    """The first argument of a program that we do not know. It may be a subcommand, or only a name."""


def actions(call: Use) -> list[Action]:
    """Looking around is left out. Every session does it, and it changes nothing."""
    if isinstance(call, ContextToolUse):
        return []
    if (script := script_of(call)) is not None:
        return actions_in(script)
    if isinstance(call, ToolUse) and call.name in ("write", "edit"):
        return [_change(str(call.input.get("file_path", "")))]
    return [] if call.name in _LOOKING else [Action(call.private.tool)]


def looks(call: Use) -> bool:
    """Whether it only looked around. A program that is given inline has no action, and yet may be the whole work."""
    return not actions(call) and not _INLINE.search(script_of(call) or "")


def script_of(call: Use) -> str | None:
    is_bash = isinstance(call, ToolUse) and call.name == "bash"
    return str(call.input.get("command") or "") if is_bash else None


def described(call: Use) -> str:
    return script_of(call) or f"{call.private.tool} {call.input.get('file_path', '')}".strip()


def actions_in(script: str) -> list[Action]:
    found = (_action(command) for command in _commands(script))
    return [action for action in found if action and action.name not in _LOOKING]


def is_everyday(name: str) -> bool:
    """It can be a step of a procedure, but building, testing and committing alone are just work."""
    return name in _EVERYDAY


def _commands(script: str) -> Iterator[list[str]]:
    script = _COMMENT.sub("", _HERE_DOCUMENT.sub(r"\3", script[:_LONGEST_SCRIPT])).replace("\\\n", " ")
    lexer = shlex.shlex(_IDLE_REDIRECTION.sub(" ", script), posix=True, punctuation_chars=_SEPARATORS + ">")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    command: list[str] = []
    try:
        for token in lexer:
            if token and not token.strip(_SEPARATORS):
                yield command
                command = []
            else:
                command.append(token)
    except ValueError:  # A quotation that never ends.
        pass
    yield command


def _action(command: list[str]) -> Action | None:
    if not (words := _without_prefix(command)):
        return None
    program, rest = re.sub(r"^(python|pip)[\d.]+$", r"\1", PurePosixPath(words[0]).name), words[1:]
    if {"--version", "--help"} & set(rest):
        return None
    if program in _ON_FILES:
        return _on_file(program, rest)
    if program == "git" and rest[:1] in (["-C"], ["-c"]):
        rest = rest[2:]
    arguments = [word for word in rest if not word.startswith("-")]
    if program in _INTERPRETERS:
        inline = not arguments or {"-c", "-e"} & set(rest[:2]) or arguments[0].startswith(("<", ">"))
        return None if inline else _action(rest[rest.index(arguments[0]) :])
    verbs = [word for word in arguments[:3] if _WORD.fullmatch(word)]
    if program not in _WITH_SUBCOMMANDS:
        return Action(program, rest[0] if rest and _WORD.fullmatch(rest[0]) else None)
    if program in ("npm", "pnpm", "yarn") and verbs[:1] == ["run"]:
        verbs = verbs[1:]
    return Action(" ".join([program, *verbs[: 2 if verbs and verbs[0] in _GROUPS else 1]]))


def _without_prefix(command: list[str]) -> list[str]:
    one_space_a_word = "".join(re.sub(r"\s", "_", word) + " " for word in command)
    prefix = _PREFIX.match(one_space_a_word)
    return command[prefix[0].count(" ") :] if prefix else command


def _on_file(program: str, rest: list[str]) -> Action | None:
    """These say nothing by themselves, so they are known by the file that they change."""
    if redirected := [name for sign, name in pairwise(rest) if sign in (">", ">>")]:
        return _change(redirected[-1])
    in_place = program == "sed" and any(word.startswith(("-i", "--in-place")) for word in rest)
    return _change(rest[-1]) if rest and (in_place or program not in ("echo", "printf", "cat", "sed")) else None


def _change(path: str) -> Action:
    return Action("change " + re.sub(r"\d+(\.\d+)*", "N", PurePosixPath(path).name))
