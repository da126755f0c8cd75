"""Flags from functions and dataclasses, by tyro."""

import ast
import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import field, fields, is_dataclass, make_dataclass
from itertools import chain
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import tyro

_T = TypeVar("_T")

Maybe = Annotated[_T | None, tyro.conf.DisallowNone, tyro.conf.arg(help_behavior_hint="")]
"""A flag that may be left out."""
Pairs = Annotated[
    list[list[str]],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(metavar="NAME=VALUE [...]", help_behavior_hint="(repeatable)"),
]

_NO_FLAG = Annotated[Any, tyro.conf.Suppress]
_UNSET = "default"


def parse(target: Callable[..., Any], command: str, arguments: Sequence[str]) -> Any:
    """`tyro.cli`, with the exit status of any other bad input."""
    try:
        return tyro.cli(target, prog=f"metarl {command}", args=arguments)
    except SystemExit as stop:
        raise SystemExit(1 if stop.code else 0) from None


def parse_call(
    function: Callable[..., Any], command: str, arguments: Sequence[str]
) -> Callable[[], Any]:
    """The call of `function` that `arguments` spell, not yet made."""

    @functools.wraps(function)
    def bind(*args: Any, **kwargs: Any) -> Callable[[], Any]:
        return functools.partial(function, *args, **kwargs)

    call: Callable[[], Any] = parse(bind, command, arguments)
    return call


def _given_or_not(hint: Any) -> tuple[Any, Any]:
    """The annotation of a setting's flag, and the value that says that it was not given.

    A setting's default depends on the env, so a flag has none.
    """
    no_default = tyro.conf.arg(help_behavior_hint="")
    if type(None) in get_args(hint):
        return Annotated[Literal["default"] | hint, no_default], _UNSET
    return Annotated[hint | None, tyro.conf.DisallowNone, no_default], None


def _is_simple(hint: Any) -> bool:
    """Whether tyro's way to write it is plain: one value, or values with spaces between them."""
    kind, members = get_origin(hint) or hint, get_args(hint)
    if kind in (tuple, list, Sequence):
        return bool(members) and all(get_origin(member) in (None, Literal) for member in members)
    if kind in (Union, UnionType):
        return all(map(_is_simple, members))
    return kind not in (dict, Mapping, Any) and not is_dataclass(kind)


def parse_with_settings(
    options: type,
    config: Any,
    env_parameters: Iterable[str],
    command: str,
    arguments: Sequence[str],
    hidden: Sequence[str] = (),
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Parse `options` whole, and those fields of `config` and parameters of the env that are given.

    Of two with one name a setting has the flag, and then an option.
    """
    hints = get_type_hints(config)
    names = [each.name for each in fields(config) if each.init]
    as_text = [name for name in names if not _is_simple(hints[name])]
    literal = Annotated[str, tyro.conf.arg(metavar="JSON")]
    flags = {name: _given_or_not(literal if name in as_text else hints[name]) for name in names}
    flags |= dict.fromkeys(hidden, (_NO_FLAG, None))
    settings = make_dataclass(  # a subclass, so that tyro finds the fields' docstrings
        "Settings",
        [(name, *flag) for name, flag in flags.items()],
        bases=(config,),
        namespace={"__post_init__": lambda self: None, "__doc__": "The algorithm's settings."},
        frozen=config.__dataclass_params__.frozen,
    )
    own = {each.name: each for each in fields(options)}
    of_env = [name for name in env_parameters if name not in own and name not in flags]
    value = Annotated[Maybe[str], tyro.conf.arg(metavar="VALUE", help="")]
    env = make_dataclass(
        "Env",
        [(name, value, None) for name in of_env],
        namespace={"__doc__": "The env's arguments."},
    )
    both = make_dataclass(
        "Flags",
        [
            *((name, _NO_FLAG, copy(own[name])) for name in own if name in flags),
            *(
                (name, Annotated[cls, tyro.conf.OmitArgPrefixes], field(default_factory=cls))
                for name, cls in (("settings", settings), ("the_env", env))
            ),
        ],
        bases=(options,),
        namespace={"__doc__": options.__doc__},
        frozen=True,
    )
    parsed = parse(both, command, arguments)
    values = {name: getattr(parsed.settings, name) for name in flags}
    given = {name: value for name, value in values.items() if value != flags[name][1]}
    given |= {name: read_value(given[name]) for name in as_text if name in given}
    texts = vars(parsed.the_env)
    return parsed, given, {k: read_value(text) for k, text in texts.items() if text is not None}


def read_value(text: str) -> Any:
    """A value as in JSON, or a literal as in Python (.5, True, None); else the text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            return read(text)
    return text


def read_values(text: str) -> list[Any]:
    """Values separated by commas, other than those inside brackets: `[32],[64,64]` is two."""
    items: list[str] = []
    depth = 0
    for piece in text.split(","):
        items.append(f"{items.pop()},{piece}" if depth > 0 else piece)
        depth += sum(map(piece.count, "[({")) - sum(map(piece.count, "])}"))
    return [read_value(item.strip()) for item in items]


def read_pairs(
    flag: str, groups: Iterable[Iterable[str]], read: Callable[[str], Any]
) -> dict[str, Any]:
    """The `NAME=VALUE` items of a flag of type `Pairs` as a dict. A name may have hyphens."""
    pairs = {}
    for item in chain.from_iterable(groups):
        name, _, text = item.partition("=")
        name = name.replace("-", "_")
        if not name or not text:
            raise ValueError(f"{flag} takes NAME=VALUE, got {item!r}")
        if name in pairs:
            raise ValueError(f"{flag} names {name} twice")
        pairs[name] = read(text)
    return pairs
