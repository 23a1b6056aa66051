"""Reviews a program's arguments as the stack file that they amount to."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from eks_gpu.core.findings import Finding, RefusedError
from eks_gpu.package.arguments import Arguments
from eks_gpu.package.schema import SECRETS
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.secret_references import secret_references, texts_in
from eks_gpu.stackfile.engine_config import SECRET_STAND_IN, KeyPath, StackConfig
from eks_gpu.stackfile.key_types import keys_of
from eks_gpu.stackfile.reading import REGION_KEY
from eks_gpu.stackfile.review import review_config
from eks_gpu.stackfile.secrets import refuse_unusable_keys, secret_places
from eks_gpu.stackfile.yaml_scalars import scalar_text

_IN_A_PROGRAM = {
    "nested-secret": f" A program may also pass it in `{SECRETS}`, under NAME.",
    "secret-missing": f" A program may also pass it in `{SECRETS}`.",
}


class Reviewed(NamedTuple):
    spec: PlatformSpec | None  # None while a place in `unknown` has no value
    unknown: list[str]
    secrets: dict[str, str | None]  # by the name that the spec gives; None is not known yet


def review_arguments(arguments: Arguments, stack: StackConfig, *, root: Path) -> Reviewed:
    """Raises what `check` would report. `stack` gives the region, and the secrets that are not passed."""
    _refuse_what_no_file_can_hold(arguments)
    values = copy.deepcopy({name: value for name, value in arguments.values.items() if name != SECRETS})
    secret, unknown = ([path for path in paths if path[0] in values] for paths in (arguments.secret, arguments.unknown))
    # The reader refuses these places unread, so no message quotes a secret or rests on a missing value.
    unread = sorted({*secret, *unknown}, key=len, reverse=True)
    for path in unread:
        _put(values, path, SECRET_STAND_IN)

    def full(name: str) -> str:
        return name if ":" in name else f"{stack.project}:{name}"

    secrets = {full(name): value for name, value in _secrets(arguments, stack).items()}
    texts = {full(name): _text(value) for name, value in values.items() if value is not None}
    config = StackConfig(
        {key: value for key, value in stack.values.items() if key == REGION_KEY}
        | {key: SECRET_STAND_IN if value is None else value for key, value in secrets.items()}
        | texts,
        frozenset(secrets.keys() - texts.keys() | {full(path[0]) for path in unread}),
        stack.project,
        nested_secrets=tuple((full(name), *rest) for name, *rest in unread),
    )
    review = review_config(config, root=root)
    undecided, secret_paths = {path[0] for path in unknown}, {".".join(path) for path in secret}
    errors = [one for one in review.errors if one.path in secret_paths or one.path.partition(".")[0] not in undecided]
    if errors:
        raise RefusedError(replace(one, message=one.message + _IN_A_PROGRAM.get(one.code, "")) for one in errors)
    if review.plan is None:
        return Reviewed(None, [".".join(path) for path in unknown], {})
    refuse_unusable_keys(review.plan.spec, config)
    names = sorted({name for _, name in secret_places(review.plan.spec)})
    return Reviewed(review.plan.spec, [], {name: secrets[config.full(name) or name] for name in names})


def _secrets(arguments: Arguments, stack: StackConfig) -> dict[str, str | None]:
    stored = {stack.short(key): stack.values[key] for key in sorted(stack.secret_keys & stack.values.keys())}
    passed: Mapping[str, Any] = arguments.values.get(SECRETS) or {}
    if (SECRETS,) in arguments.unknown:  # an SDK makes the whole map unknown for one unknown value, names and all
        mentioned = [text for _, text in texts_in(arguments.values) if text.count(":") < 2]
        passed = dict.fromkeys([*mentioned, *(name for _, name in secret_references(arguments.values))])
    else:
        passed = {
            name: value for name, value in passed.items() if value is not None or (SECRETS, name) in arguments.unknown
        }
    given = {stack.short(name): None if value is None else scalar_text(value) for name, value in passed.items()}
    return {name: value for name, value in (stored | given).items() if name not in keys_of(PlatformSpec)}


def _refuse_what_no_file_can_hold(arguments: Arguments) -> None:
    problems = dict.fromkeys(arguments.foreign, "This takes a plain value. Pass a path as text, or a resource's ID.")
    problems |= dict.fromkeys(arguments.not_finite, "This is NaN or infinity. Check what the program computes it from.")
    passed = arguments.values.get(SECRETS) or {}
    if not isinstance(passed, dict):
        problems[SECRETS,] = "Pass a map from each secret's name to its value."
    else:
        for name, value in passed.items():
            if name in keys_of(PlatformSpec):
                problems[SECRETS, name] = "This is the name of an argument. Give the secret another."
            elif isinstance(value, dict | list):
                problems[SECRETS, name] = "A secret is text. Pass each one under a name of its own."
    if problems:
        raise RefusedError(Finding("error", "wrong-type", ".".join(path), text) for path, text in problems.items())


def _put(values: Any, path: KeyPath, value: object) -> None:
    key = int(path[0]) if isinstance(values, list) else path[0]
    if path[1:]:
        _put(values[key], path[1:], value)
    else:
        values[key] = value


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else scalar_text(value)
