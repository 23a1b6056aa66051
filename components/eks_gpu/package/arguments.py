"""A program's arguments, from the form in which the engine sends them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.struct_pb2 import ListValue, Struct
from pulumi.runtime import rpc

from eks_gpu.stackfile.engine_config import KeyPath

# How Pulumi's protocol marks a value that is more than JSON.
_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"
_OUTPUT = "d0e6a833031e9bbcd3f4e8bde6ca49a4"


@dataclass
class Arguments:
    """Plain values, and what the engine said of their places. The SDK's own reading drops nulls, which Helm needs."""

    values: dict[str, Any] = field(default_factory=dict)
    secret: list[KeyPath] = field(default_factory=list)
    unknown: list[KeyPath] = field(default_factory=list)  # each holds None
    foreign: list[KeyPath] = field(default_factory=list)  # an asset or a resource, where a value belongs
    not_finite: list[KeyPath] = field(default_factory=list)
    dependencies: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, sent: Struct) -> "Arguments":
        arguments = cls()
        plain = {name: arguments._plain(value, (name,)) for name, value in sorted(sent.items())}
        arguments.values = {name: value for name, value in plain.items() if not name.startswith("__")}
        return arguments

    def _plain(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, ListValue):
            return [self._plain(item, (*path, str(at))) for at, item in enumerate(value.items())]
        if isinstance(value, Struct):
            if _SIGNATURE in value:
                return self._unwrapped(dict(value.items()), path)
            return {key: self._plain(item, (*path, key)) for key, item in sorted(value.items())}
        if value == rpc.UNKNOWN:
            self.unknown.append(path)
            return None
        if isinstance(value, float) and not math.isfinite(value):
            self.not_finite.append(path)
        return int(value) if isinstance(value, float) and value.is_integer() else value  # all numbers come as floats

    def _unwrapped(self, wrapper: Mapping[str, Any], path: KeyPath) -> Any:
        if wrapper[_SIGNATURE] not in (_SECRET, _OUTPUT):
            self.foreign.append(path)
            return None
        if wrapper[_SIGNATURE] == _SECRET or wrapper.get("secret"):
            self.secret.append(path)
        self.dependencies.update(wrapper.get("dependencies", ()))
        return self._plain(wrapper.get("value", rpc.UNKNOWN), path)
