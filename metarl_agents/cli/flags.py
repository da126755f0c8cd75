"""Flags from functions and dataclasses, by tyro."""

import ast
import functools
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import fields, make_dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import tyro

_T = TypeVar("_T")

Maybe = Annotated[_T | None, tyro.conf.DisallowNone, tyro.conf.arg(help_behavior_hint="")]
"""A flag that may be left out."""
Pairs = Annotated[
    list[list[str]],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(metavar="NAME=VALUE [...]", help_behavior_hint="(repeatable)"),
]

_DECORATION = re.compile(r"\x1b\[[0-9;]*m|[\u2500-\u257f]|-{4,}")  # colours, and boxes
_FLAG = re.compile(r"--?\w[\w-]*")
_FOOTER = re.compile("Argument helptext|For full helptext|Got errors")
_REWORDINGS = {
    r"no type matching (.*) could be instantiated from \[(.*)\]": r"expected \1, got \2",
    r"Could not find valid parse for arguments: \[(.*)\]": r"give values with spaces, got \1",
    r"Missing from metarl \w+: ([A-Z]+) .*": r"\1 is missing",
}
_UNSET = "default"


def parse(target: Callable[..., Any], command: str, arguments: Sequence[str]) -> Any:
    """`tyro.cli`, with the box that it draws for a bad flag turned into a one-line error."""
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            return tyro.cli(target, prog=f"metarl {command}", args=arguments)
    except SystemExit as stop:
        if not stop.code:
            raise
    _title, _, body = _DECORATION.sub("", complaint.getvalue()).strip().partition("\n")
    text = " ".join(_FOOTER.split(body)[0].split())
    text, _, offers = text.partition(" Perhaps you meant: ")  # in alphabetical order
    if offers and (typed := _FLAG.findall(text)):
        (nearest,) = get_close_matches(typed[0], _FLAG.findall(offers), 1, 0.0)
        text += f" (did you mean {nearest}?)"
    for pattern, wording in _REWORDINGS.items():
        text = re.sub(pattern, wording, text)
    raise ValueError(f"{text.rstrip('.')}; see `metarl {command} --help`")


def parse_call(
    function: Callable[..., Any], command: str, arguments: Sequence[str]
) -> Callable[[], Any]:
    """The call of `function` that `arguments` spell, not yet made."""

    @functools.wraps(function)
    def bind(*args: Any, **kwargs: Any) -> Callable[[], Any]:
        return functools.partial(function, *args, **kwargs)

    call: Callable[[], Any] = parse(bind, command, arguments)
    return call


def parse_with_settings(
    options: type, config: type, command: str, arguments: Sequence[str], hidden: Sequence[str] = ()
) -> tuple[Any, dict[str, Any]]:
    """Parse the fields of two dataclasses: `options` whole, and those of `config` that are given.

    A setting's default depends on the env, so each flag starts as a marker for "not given": None,
    or the word "default" where None is a value of the setting.
    """
    hints = get_type_hints(config)
    unset = {
        f.name: _UNSET if type(None) in get_args(hints[f.name]) else None for f in fields(config)
    }
    no_default = tyro.conf.arg(help_behavior_hint="")

    def annotation(name: str) -> Any:
        hint: Any = hints[name]
        if name in hidden:
            return Annotated[hint | None, tyro.conf.Suppress]
        if unset[name] is None:
            return Annotated[hint | None, tyro.conf.DisallowNone, no_default]
        return Annotated[Literal["default"] | hint, no_default]

    settings = make_dataclass(  # a subclass, so that tyro finds the fields' docstrings
        "Settings",
        [(name, annotation(name), marker) for name, marker in unset.items()],
        bases=(config,),
        namespace={"__post_init__": lambda self: None, "__doc__": "Defaults suit the env."},
        frozen=True,
    )
    unprefixed = Annotated[settings, tyro.conf.OmitArgPrefixes]  # type: ignore[valid-type]
    both = make_dataclass(
        "Flags",
        [("settings", unprefixed, settings())],
        bases=(options,),
        namespace={"__doc__": options.__doc__},
        frozen=True,
    )
    parsed = parse(both, command, arguments)
    given = {name: getattr(parsed.settings, name) for name in unset}
    return parsed, {name: value for name, value in given.items() if value != unset[name]}


def read_value(text: str) -> Any:
    """A value as in JSON, or a literal as in Python (.5, True, None); else the text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            return read(text)
    return text


def read_values(text: str) -> list[Any]:
    """Values separated by commas, other than those inside brackets: `[32],[64,64]` is two."""
    return [read_value(item.strip()) for item in re.split(r",(?![^\[]*\])", text)]


def read_pairs(flag: str, items: Iterable[str], read: Callable[[str], Any]) -> dict[str, Any]:
    """`NAME=VALUE` items as a dict. A name may be written with hyphens, like a flag."""
    pairs = {}
    for item in items:
        name, _, text = item.partition("=")
        name = name.replace("-", "_")
        if not name or not text:
            raise ValueError(f"{flag} takes NAME=VALUE, got {item!r}")
        if name in pairs:
            raise ValueError(f"{flag} names {name} twice")
        pairs[name] = read(text)
    return pairs
