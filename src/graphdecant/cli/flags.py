"""The library's messages name Python's arguments. Here they are put as a command's options."""

import re
from collections.abc import Collection

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE = rf"\{{(?:{_QUOTED}|[^}}])*\}}|\[(?:{_QUOTED}|[^\]])*\]|{_QUOTED}|-?\w+(?:\.\d+)?"
_MENTION = re.compile(
    rf"{_QUOTED}|^(?P<subject>[a-z_]+)(?= is )|`(?P<bare>[a-z_]+)`"
    rf"|(?<![\w./=-])`?(?P<name>[a-z_]+)=(?!\.\.\.)(?P<value>{_VALUE})?`?"
)
_OPTIONS = {"kinds": "kind"}


def with_flags(message: str, options: Collection[str]) -> str:
    """Quoted text, which may be the user's, and arguments that are no `options` stay as they are.

    >>> with_flags("id is 0; give `header=False`, kinds={'a': 'text'}", {"id", "header", "kind"})
    "--id is 0; give --no-header, --kind 'a=text'"
    """

    def spelt(mention: re.Match[str]) -> str:
        name, value = mention["name"] or mention["bare"] or mention["subject"], mention["value"]
        if (name := _OPTIONS.get(name, name)) not in options:
            return mention[0]
        flag = name.replace("_", "-")
        if (name, value) == ("directed", "False"):
            return "--undirected"
        if value in (None, "True", "False"):
            return f"--{'no-' * (value == 'False')}{flag}"
        if value in ("model", "result"):
            return f"--{flag} {value.upper()}"
        items = [item[1:-1] for item in re.findall(_QUOTED, value)]
        if value.startswith("{"):
            items = [f"{key}={item}" for key, item in zip(items[::2], items[1::2], strict=False)]
        words = [item if re.fullmatch(r"[\w.-]+", item) else repr(item) for item in items]
        return " ".join(f"--{flag} {word}" for word in words or [value])

    return _MENTION.sub(spelt, message)
