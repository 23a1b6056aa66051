"""Pulumi's policy configuration file, read as the engine reads it, but refusing what the engine would overlook."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import ValidationError

from eks_gpu.core.spelling import did_you_mean, nearest
from eks_gpu_policies.resources import ENVIRONMENTS
from eks_gpu_policies.rules import RULES
from eks_gpu_policies.settings import Level, Settings, Waiver, plain_message

CONFIG_FILE = "policy-config.json"
LEVEL_KEY = "enforcementLevel"

# Two policies of the pack are not rules. They have a level and no settings.
WARNINGS = "warnings"
READ_INPUTS = "read-inputs"


class ConfigError(Exception):
    """Each problem is a key's place in the file, and a message."""

    def __init__(self, problems: Iterable[tuple[str, str]], file: Path | None = None) -> None:
        self.problems = tuple(problems)
        self.file = file
        super().__init__("\n".join(": ".join(filter(None, (str(file or ""), *problem))) for problem in self.problems))


@dataclass(frozen=True)
class Entry:
    level: Level
    properties: Mapping[str, object] = field(default_factory=dict)


def load_config(*files: Path) -> dict[str, Entry]:
    """Every policy's entry: the defaults, then each file over the one before, key by key."""
    config = {name: Entry("mandatory") for name in RULES} | dict.fromkeys((WARNINGS, READ_INPUTS), Entry("advisory"))
    for file in files:
        try:
            config = _overlay(config, _read(file))
        except ConfigError as error:
            raise ConfigError(error.problems, file) from None
    return config


def laid_over(beneath: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    """A setting replaces the one beneath, but a limit only for the environments that it names."""
    merged = {**beneath, **given}
    for key, value in given.items():
        if isinstance(value, Mapping) and key in beneath:
            earlier = beneath[key]
            merged[key] = {
                **(earlier if isinstance(earlier, Mapping) else dict.fromkeys(ENVIRONMENTS, earlier)),
                **value,
            }
    return merged


def engine_reads(file: Path) -> bool:
    """Pulumi itself parses a file given as --policy-pack-config, and takes only UTF-8 with no byte order mark."""
    return json.detect_encoding(file.read_bytes()) == "utf-8"


def read_settings(name: str, properties: Mapping[str, object]) -> Settings:
    model = RULES[name].settings
    try:
        return model.model_validate(properties)
    except ValidationError as error:
        problems = [(".".join(map(str, (name, *item["loc"]))), _explain(item, model)) for item in error.errors()]
        raise ConfigError((path.removesuffix(".[key]"), message) for path, message in problems) from None


def settings_schema(name: str) -> dict[str, dict[str, Any]]:
    """The keys that a rule takes. Their values are left to `read_settings`, so that both routes give one message."""
    return {key: {"description": "See docs/reference/policies.md in eks-gpu."} for key in _keys(RULES[name].settings)}


def _read(file: Path) -> dict[str, object]:
    try:
        content = file.read_bytes()
        # Windows editors write a byte order mark, and PowerShell writes UTF-16.
        text = content.decode(json.detect_encoding(content))
        document = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ConfigError([("", f"Cannot read the policy configuration: {error.strerror}.")]) from None
    except UnicodeError:
        raise ConfigError([("", "This is not JSON, since it is not UTF-8 text. Save it as UTF-8.")]) from None
    except (ValueError, RecursionError) as error:
        raise ConfigError([("", f"This is not JSON: {error}. JSON has no comments or trailing commas.")]) from None
    if not isinstance(document, dict):
        raise ConfigError([("", 'Write an object with a key for each rule, such as {"images-pinned": "advisory"}.')])
    return document


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    if repeated := sorted({key for key in keys if keys.count(key) > 1}):
        raise ConfigError(
            (key, "This key appears twice, and only the last would count. Merge them.") for key in repeated
        )
    return dict(pairs)


def _overlay(config: Mapping[str, Entry], document: Mapping[str, object]) -> dict[str, Entry]:
    result = dict(config)
    problems: list[tuple[str, str]] = []
    for name, given in sorted(document.items(), key=lambda item: item[0] != "all"):
        properties = dict(given) if isinstance(given, dict) else {LEVEL_KEY: given}
        found = list(_problems(name, properties, known=["all", *config]))
        problems += found
        if found:
            continue
        level = properties.pop(LEVEL_KEY, None)
        # Nothing here remediates, and the engine then treats that level as mandatory.
        chosen = cast("Level | None", "mandatory" if level == "remediate" else level)
        for target in config if name == "all" else [name]:
            result[target] = Entry(chosen or result[target].level, laid_over(result[target].properties, properties))
    if problems:
        raise ConfigError(problems)
    return result


def _problems(name: str, given: Mapping[str, object], known: list[str]) -> Iterator[tuple[str, str]]:
    if name not in known:
        yield name, f"There is no such rule.{_suggest(name, known)}"
        return
    if given.get(LEVEL_KEY, "mandatory") not in (*get_args(Level), "remediate"):
        yield name, f"{json.dumps(given[LEVEL_KEY])} is not a level. Write mandatory, advisory or disabled."
    properties = {key: value for key, value in given.items() if key != LEVEL_KEY}
    if name in RULES:
        try:
            read_settings(name, properties)
        except ConfigError as error:
            yield from error.problems
    elif properties:
        yield name, f"This takes only a level. Move {', '.join(properties)} under the name of a rule."


def _explain(error: Mapping[str, Any], model: type[Settings]) -> str:
    in_waiver = error["loc"][:1] == ("waivers",) and len(error["loc"]) > 1
    if error["type"] == "extra_forbidden":
        return f"There is no such setting.{_suggest(str(error['loc'][-1]), _keys(Waiver if in_waiver else model))}"
    if in_waiver and error["type"] in ("missing", "model_type"):
        return 'A waiver needs a resource and a reason. Write {"resource": "<name or URN>", "reason": "<why>"}.'
    return plain_message(error)


def _keys(model: type[Settings] | type[Waiver]) -> list[str]:
    return [info.alias or name for name, info in model.model_fields.items()]


def _suggest(word: str, known: list[str]) -> str:
    return did_you_mean(nearest(word, known), otherwise=f"Choose from: {', '.join(sorted(known))}.")
