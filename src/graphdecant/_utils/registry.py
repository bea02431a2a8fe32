"""Methods by name, so that a call, a command and a saved file can all refer to one."""

from __future__ import annotations

import dataclasses
from importlib import import_module
from typing import Any, ClassVar, Self

from graphdecant._utils.errors import InputError


class Registered:
    """A method with a `name`, whose settings are the JSON-valued fields of a dataclass.

    A family (condensers, denoisers) sets `option`, `built_in` and `registry`. Defining a subclass
    with a `name` registers it. Built-in ones live in the family's package, in a module so named.
    """

    name: ClassVar[str]
    option: ClassVar[str]
    package: ClassVar[str]
    built_in: ClassVar[tuple[str, ...]]
    registry: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.registry[cls.name] = cls

    @classmethod
    def resolve(cls, choice: str | Self, settings: dict[str, Any] | None = None) -> Self:
        """`choice` itself if it is a configured method, else the one of that name."""
        if isinstance(choice, cls):
            return choice
        if choice in cls.built_in and choice not in cls.registry:
            import_module(f"{cls.package}.{choice}")
        if not isinstance(choice, str) or choice not in cls.registry:
            names = ", ".join(dict.fromkeys([*cls.built_in, *cls.registry]))
            raise InputError(
                f"{cls.option} is {choice!r}; choose from {names}, or import its class first"
            )
        found = cls.registry[choice]
        known = (
            [f.name for f in dataclasses.fields(found)] if dataclasses.is_dataclass(found) else []
        )
        for key in settings or {}:
            if key not in known:
                raise InputError(f"{choice} has no setting {key!r}; it has {known or 'none'}")
        return found(**(settings or {}))

    def describe(self) -> dict[str, Any]:
        """The name and settings from which `resolve` makes this method again."""
        settings: dict[str, Any] = (
            dataclasses.asdict(self) if dataclasses.is_dataclass(self) else {}
        )
        return {"name": getattr(self, "name", type(self).__name__), "settings": settings}
