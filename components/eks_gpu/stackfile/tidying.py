"""Turns values as people write them, and as the engine passes them on, into what the models take."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from typing import Any

from pydantic import BaseModel

from eks_gpu.core.findings import Report
from eks_gpu.core.spelling import did_you_mean
from eks_gpu.stackfile.engine_config import KeyPath
from eks_gpu.stackfile.key_types import Shape, keys_of
from eks_gpu.stackfile.suggestions import counterpart, homes_of, nearest_key
from eks_gpu.stackfile.yaml_scalars import go_time, scalar_text

MAX_ERRORS = 100  # nobody reads more, and thousands would take seconds to explain
# Any other blank key counts as left out.
_NEVER_BLANK = {
    "apiKey": "Write the name of a secret config key, or remove `apiKey`.",
    "allowFrom": "List namespaces, write [] for none, or remove `allowFrom`.",
}


@dataclass
class Tidier:
    """Walks a value beside its model. It refuses what the model would misread, and leaves the rest to the model."""

    report: Report
    spellings: Mapping[KeyPath, str]
    damaged: set[KeyPath] = field(default_factory=set)  # refused places, about which nothing more is said
    meant: set[KeyPath] = field(default_factory=set)  # what misspelt or misplaced keys probably stand for
    models: dict[KeyPath, type[BaseModel]] = field(default_factory=dict)
    _joined: set[KeyPath] = field(default_factory=set)  # a list's only entry, where that is text with a comma
    _errors: int = 0

    def refuse(self, path: KeyPath, code: str, message: str) -> None:
        self.damaged.add(path)
        if self._has_room():
            self.report.at(*path).error(code, message + self._likely_fix(path, code))

    def _likely_fix(self, path: KeyPath, code: str) -> str:
        if path in self._joined:
            return " For several, write a list, such as [a, b]."
        holder = self.models.get(path[:-2]) if path[:-1] not in self.models else None
        if holder and code in ("wrong-type", "bad-name") and path[-1] in keys_of(holder):
            return f" If you mean the key `{path[-1]}`, move it up a level, beside `{path[-2]}`."
        return ""

    def _has_room(self) -> bool:
        self._errors += 1
        if self._errors == MAX_ERRORS + 1:
            self.report.error("too-many-errors", f"There are over {MAX_ERRORS} errors. Fix these to see the rest.")
        return self._errors <= MAX_ERRORS

    def tidy(self, value: Any, shape: Shape, path: KeyPath) -> Any:
        match shape.kind:
            case _ if path in self.damaged:
                return None
            case "either":
                return self.tidy(value, _alternative(value, shape), path)
            case "model" | "map" if value is None:
                return self.tidy({}, shape, path)
            case "model" if isinstance(value, dict):
                return self._model(value, shape.model, path)
            case "map" if isinstance(value, dict):
                return {key: self.tidy(item, shape.parts[0], (*path, key)) for key, item in value.items()}
            case "list" if isinstance(value, list):
                return [self.tidy(item, shape.parts[0], (*path, str(at))) for at, item in enumerate(value)]
            case "list" if shape.parts[0].kind == "model" or not isinstance(value, dict):
                if isinstance(value, str) and "," in value:
                    self._joined.add((*path, "0"))
                return [self.tidy(value, shape.parts[0], path)]
            case "moment":
                return self._moment(value, path)
            case "any":
                return self._anything(value, path)
        return value if isinstance(value, dict | list) else self._scalar(value, shape, path)

    def _model(self, value: dict[str, Any], model: type[BaseModel], path: KeyPath) -> dict[str, Any]:
        self.models[path] = model
        keys = keys_of(model)
        for name in value:
            if name not in keys and self._has_room():
                self.report.at(*path, name).error("unknown-key", self._unknown(name, value, path))
            elif name in _NEVER_BLANK and value[name] in (None, ""):
                self.refuse((*path, name), "blank-guard", f"Left blank, this keeps nobody out. {_NEVER_BLANK[name]}")
            elif name == "instanceType" and "fallbackTypes" in keys and _are_several(value[name]):
                self.refuse((*path, name), "wrong-type", "Write one type here, and list the others in `fallbackTypes`.")
        return {
            name: self.tidy(item, keys[name].shape, (*path, name))
            for name, item in value.items()
            if name in keys and item not in (None, "")
        }

    def _unknown(self, name: str, value: dict[str, Any], path: KeyPath) -> str:
        keys = keys_of(self.models[path])
        if (glued := re.match(r"(\w+)[:=]\S", name)) and glued[1] in keys:
            self.meant.add((*path, glued[1]))
            return f"There is no such key. Write `{glued[1]}: ` with a colon and a space before the value."
        if other := counterpart(name, self.models[path]):
            self.meant.add((*path, other[0]))
            return f"There is no such key. {other[1]}"
        meant, homes = nearest_key(name, keys), self._homes(name, path)
        if meant and not (homes and meant in value):
            self.meant.add((*path, meant))
            return "There is no such key." + did_you_mean(f"`{meant}`")
        if homes:
            self.meant.update(home for home in homes if "*" not in home)
            places = " or ".join(f"`{'.'.join(home[:-1]).replace('*', '<name>') or 'config'}`" for home in homes[:3])
            hint = did_you_mean(f"`{homes[0][-1]}` under {places}")
            return f"There is no such key here.{hint} Check the indentation."
        if not path:
            return (
                f"There is no such key. The keys are {', '.join(key for key in keys if key != 'region')}. Store a"
                " secret with `pulumi config set --secret`; give your own program's keys another prefix, such as app:."
            )
        return f"There is no such key. The keys here are {', '.join(keys)}."

    def _homes(self, name: str, path: KeyPath) -> list[KeyPath]:
        """Where a key at the wrong level belongs: below this place, else at or below the places that hold it."""
        for depth in range(len(path), -1, -1):
            if (model := self.models.get(path[:depth])) and (homes := homes_of(name, model)):
                return [(*path[:depth], *home) for home in homes]
        return []

    def _scalar(self, value: Any, shape: Shape, path: KeyPath) -> Any:
        spelling = self.spellings.get(path)
        if shape.kind == "text" and not shape.converts:
            return self._text(value, path)
        if shape.kind in ("integer", "number") and isinstance(value, bool):
            self.refuse(path, "wrong-type", f"Write a number here, not {scalar_text(value)}.")
        elif spelling and re.fullmatch(r"0[0-7]+", spelling) and int(spelling) != value:
            self.refuse(path, "octal", f"YAML reads {spelling} as the octal number {value}. Remove the leading zero.")
        return value

    def _text(self, value: Any, path: KeyPath) -> str:
        text = _day(value) or scalar_text(value)
        spelling = self.spellings.get(path, text)
        if isinstance(value, float):
            self.refuse(path, "needs-quotes", DECIMAL_AS_TEXT)
        elif go_time(text):
            self.refuse(path, "needs-quotes", "YAML reads this as a time and rewrites it. Put it in quotes.")
        elif spelling != text and value is not None:
            self.refuse(path, "needs-quotes", _misread(spelling, text))
        return text

    def _moment(self, value: Any, path: KeyPath) -> datetime | None:
        try:
            moment = go_time(value) or datetime.fromisoformat(value.strip().removesuffix("UTC").strip().upper())
            if 2000 <= moment.year < 3000:
                return moment
        except (AttributeError, ValueError):
            pass
        self.refuse(path, "wrong-type", "This is not a date and time. Write one such as 2027-01-05T11:30:00Z.")
        return None

    def _anything(self, value: Any, path: KeyPath) -> Any:
        """Free-form values have no type to go by, so a doubtful one gets a warning."""
        if path in self.damaged:
            return None
        if isinstance(value, dict):
            return {key: self._anything(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._anything(item, (*path, str(at))) for at, item in enumerate(value)]
        value = _day(value) or value
        spelling = self.spellings.get(path)
        if spelling and spelling != value and value is not None and not isinstance(value, bool):
            self.report.at(*path).warn("needs-quotes", _misread(spelling, scalar_text(value)))
        return value


DECIMAL_AS_TEXT = "Text is wanted, and YAML reads this as a number, in which 1.10 is 1.1. Put it in quotes."


def _are_several(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and "," in value)


def _misread(spelling: str, read: str) -> str:
    return f'YAML reads {spelling} as {read}. To keep it as text, put it in quotes: "{spelling}".'


def _day(value: object) -> str | None:
    moment = go_time(value)
    return moment.date().isoformat() if moment and moment.timetz() == time(tzinfo=UTC) else None


def _alternative(value: object, shape: Shape) -> Shape:
    nested = {"model", "map", "list"}
    if isinstance(value, dict):
        fitting = [part for part in shape.parts if part.kind in ("model", "map")]
    elif isinstance(value, list):
        fitting = [part for part in shape.parts if part.kind == "list"]
    else:
        fitting = [part for part in shape.parts if part.kind not in nested]
    return fitting[0] if len(fitting) == 1 else Shape("any")
