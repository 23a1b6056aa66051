"""What the planners know of a repository's models."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

CONFIG = "config.pbtxt"
LAYOUT = "Triton wants <repository>/<model>/config.pbtxt and <repository>/<model>/1/<model file>."
MAX_TEXT_BYTES = 2**20  # of a file that is parsed


def choice(message: Any, field: str) -> str:
    """The name of an enum field's value, or its number if the schema has none."""
    number = getattr(message, field)
    value = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number.get(number)
    return str(value.name if value else number)


@dataclass(frozen=True)
class Contents:
    """A folder or an S3 prefix. A key that ends in a slash is an empty folder."""

    address: str
    sizes: Mapping[str, int]
    read: Callable[[str], bytes]

    @cached_property
    def _folders(self) -> set[str]:
        return {key[:end] for key in self.sizes for end, character in enumerate(key) if character == "/"}

    @cached_property
    def _parsed(self) -> dict[str, object]:
        return {}

    def holds(self, path: str) -> bool:
        """As a file or as a folder."""
        return path in self.sizes or path in self._folders

    def small(self, key: str) -> bytes | None:
        return self.read(key) if self.sizes.get(key, MAX_TEXT_BYTES + 1) <= MAX_TEXT_BYTES else None

    def json_object(self, key: str) -> Mapping[str, Any]:
        """Empty unless the file holds one. It is read once, since several planners ask, and a read may go to S3."""
        if key not in self._parsed:
            try:
                self._parsed[key] = json.loads(self.small(key) or b"{}")
            except (ValueError, RecursionError):
                self._parsed[key] = None
        found = self._parsed[key]
        return found if isinstance(found, dict) else {}


class InstanceGroup(NamedTuple):
    copies: int  # on each of its GPUs
    is_on_gpus: bool  # Triton places it there, as it does by default
    is_self_placed: bool  # KIND_MODEL
    gpus: tuple[int, ...]  # none means all


class Model(NamedTuple):
    name: str
    backend: str | None
    versions: tuple[int, ...]  # those that load, or none if that cannot be told
    config: Any  # Triton's ModelConfig
    config_file: str
    is_completed_later: bool  # the backend may add tensors, their types and shapes, and a batch size
    engine_arguments: Mapping[str, Any]  # vLLM's model.json, or the model.yaml of TensorRT-LLM's LLM API

    @property
    def is_ensemble(self) -> bool:
        return self.backend == "ensemble"

    @property
    def uses_llm_api(self) -> bool:
        return self.backend != "vllm" and bool(self.engine_arguments)

    @property
    def parameters(self) -> dict[str, str]:
        return {key: value.string_value for key, value in self.config.parameters.items()}

    @property
    def groups(self) -> list[InstanceGroup]:
        kinds = [(one, choice(one, "kind")) for one in self.config.instance_group]
        written = [
            InstanceGroup(max(1, one.count), kind in ("KIND_AUTO", "KIND_GPU"), kind == "KIND_MODEL", tuple(one.gpus))
            for one, kind in kinds
        ]
        return written or ([] if self.is_ensemble else [InstanceGroup(1, True, False, ())])

    @property
    def tensors(self) -> Iterator[tuple[str, Any]]:
        for role in ("input", "output"):
            yield from ((role, tensor) for tensor in getattr(self.config, role))


class Repository(NamedTuple):
    contents: Contents
    models: Mapping[str, Model]
    at_start: tuple[Model, ...]  # in explicit mode, only those that the flags load
