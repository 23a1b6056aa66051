"""The package's schema, from the models and the output types. Users compile against every name and type in it."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

import pulumi
from pydantic import BaseModel

from eks_gpu.program.outputs import PlatformOutputs
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.engine_config import NAMESPACE
from eks_gpu.stackfile.key_types import Key, Shape, keys_of

Schema = dict[str, Any]

PLATFORM = f"{NAMESPACE}:index:GpuPlatform"
SECRETS = "secrets"
STACK_OUTPUTS = "stackOutputs"

_TEXT = {"type": "string"}
_ANY = {"$ref": "pulumi.json#/Any"}
_SCALARS = {"integer": "integer", "number": "number", "boolean": "boolean"}
_PYTHON_SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
_INPUT_NAMES = {"Output": pulumi.Output, "T": TypeVar("T")}  # pulumi.Input refers to these in quotes


def package_schema() -> Schema:
    types = _Types()
    arguments, outputs = types.of_model(PlatformSpec), types.of_outputs(PlatformOutputs)
    del arguments["properties"]["region"]  # it is the AWS provider's, so that the two cannot differ
    secrets = {
        **_map(_TEXT),
        "secret": True,
        "description": "The secrets that other arguments name. Default: the stack's secret config keys.",
    }
    # Untyped, since a typed object would be exported under each language's own spelling of its keys.
    stack_outputs = {
        **_map(_ANY),
        "description": "Export this as `eksGpu`, for other teams' `PlatformReference` and the platform's own checks.",
    }
    platform = {
        "isComponent": True,
        "description": arguments["description"],
        "inputProperties": arguments["properties"] | {SECRETS: secrets},
        "requiredInputs": [name for name in arguments["required"] if name != "region"],
        "properties": outputs["properties"] | {STACK_OUTPUTS: stack_outputs},
        "required": [*outputs["required"], STACK_OUTPUTS],
    }
    return {
        "name": NAMESPACE,
        # Left out, it would come from a git URL, and a program's imports would change with the package's source.
        "namespace": "pulumi",
        "version": version("eks-gpu"),
        "description": "GPU inference on AWS EKS.",
        "resources": {PLATFORM: platform},
        "types": types.named,
        "language": {name: {"respectSchemaVersion": True} for name in ("csharp", "go", "nodejs", "python")},
    }


class _Types:
    """Translates types, and collects those that have a name."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def of_model(self, model: type[BaseModel]) -> Schema:
        keys, owner = keys_of(model), model.__name__.removesuffix("Spec")
        return {
            "type": "object",
            "description": inspect.getdoc(model),
            "properties": {
                name: self._argument(key.shape, owner + _capitalized(name)) | {"description": _description(key)}
                for name, key in keys.items()
            },
            "required": [name for name, key in keys.items() if key.field.is_required()],
        }

    def of_outputs(self, outputs: Any, owner: str = "") -> Schema:
        hints = get_type_hints(outputs, localns=_INPUT_NAMES)
        always = [name for name in hints if name in outputs.__required_keys__ and NoneType not in get_args(hints[name])]
        properties = {name: self._output(hint, owner + _capitalized(name)) for name, hint in hints.items()}
        return {"type": "object", "properties": properties, "required": always}

    def _argument(self, shape: Shape, place: str) -> Schema:
        match shape.kind:
            case "list":
                return {"type": "array", "items": self._argument(shape.parts[0], place)}
            case "map":
                return _map(self._argument(shape.parts[0], place))
            case "any":
                return _ANY
            case "choice":
                # Any text too, so that a wrong word gets our message in every language.
                words = [{"name": _capitalized(word), "value": word} for word in shape.choices]
                return {**_TEXT, "oneOf": [_TEXT, self._name(place, {**_TEXT, "enum": words})]}
            case "model" | "either":
                forms = list({json.dumps(form): form for form in self._forms(shape, place)}.values())
                return forms[0] if len(forms) == 1 else {"oneOf": forms}
        return _scalar(shape)

    def _forms(self, shape: Shape, place: str) -> list[Schema]:
        match shape.kind:
            case "either":
                return [form for part in shape.parts for form in self._forms(part, place)]
            case "choice":  # Go would take a union that holds an enum for that enum, and lose the other forms
                return [_TEXT]
            case "model":
                whole = self._name(shape.model.__name__, self.of_model(shape.model))
                # A shorthand, as in `nodes: 2`, has the type of the model's first key.
                return [_scalar(next(iter(keys_of(shape.model).values())).shape), whole] if shape.converts else [whole]
        return [self._argument(shape, place)]

    def _output(self, hint: Any, place: str) -> Schema:
        """An object is named after its keys, which are a promise already: `pools.*.slots` holds PoolSlotOutputs."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Union, UnionType, pulumi.Output):  # an Input's first form is its value
            return self._output(arguments[0], place)
        if origin in (list, tuple, Sequence):
            return {"type": "array", "items": self._output(arguments[0], place.removesuffix("s"))}
        if origin in (dict, Mapping):
            return _map(self._output(arguments[1], place.removesuffix("s")))
        if origin is Literal:
            return self._output(type(arguments[0]), place)
        if is_typeddict(hint):
            return self._name(f"{place}Outputs", self.of_outputs(hint, place))
        return _ANY if hint in (Any, object) else {"type": _PYTHON_SCALARS[hint]}

    def _name(self, name: str, definition: Schema) -> Schema:
        token = f"{NAMESPACE}:index:{name}"
        if self.named.setdefault(token, definition) != definition:
            raise TypeError(f"Two types would be named {name} in the package. Rename the newer one.")
        return {"$ref": f"#/types/{token}"}


def _scalar(shape: Shape) -> Schema:
    return {"type": _SCALARS.get(shape.kind, "string")}


def _map(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _description(key: Key) -> str:
    """A default is only described. As the schema's `default`, an SDK would send it as if the user had written it."""
    text, default = key.field.description or "", key.field.default
    return f"{text} Default: {json.dumps(default)}." if isinstance(default, str | int | float) else text


def _capitalized(words: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", words))
    return name if name[:1].isalpha() else f"Value{name}"
