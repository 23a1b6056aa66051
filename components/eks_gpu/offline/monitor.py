"""Pulumi's mock monitor, made to keep what the engine would be told."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import mocks, settings
from pulumi.runtime.stack import run_in_stack

from eks_gpu.offline.resources import SECRET_MASK, DeclaredResource, Rehearsal
from eks_gpu.offline.stand_ins import StandIns
from eks_gpu.plan.account import Account

_STACK = "pulumi:pulumi:Stack"
_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"
_RESOURCE_REFERENCE = "5cf8f73096256a8f31e491e813e4eb8e"


def record(program: Callable[[], object], *, account: Account, project: str, stack: str) -> Rehearsal:
    monitor = _RecordingMonitor(StandIns(account), f"urn:pulumi:{stack}::{project}")

    def run_program() -> None:
        program()

    async def run() -> None:
        # set_mocks would make a root of its own, whose outputs are closed before the program starts.
        settings.set_root_resource(pulumi.Resource.__new__(pulumi.Resource))
        mocks.set_mocks(monitor.mocks, project, stack, preview=False, monitor=monitor, organization="organization")
        settings.ROOT.set(None)
        settings.SETTINGS.outputs = set()  # set_mocks keeps those of an earlier program that failed
        await run_in_stack(run_program)

    contextvars.copy_context().run(asyncio.run, run())
    if monitor.repeated:
        raise pulumi.RunError(f"Two resources are named {monitor.repeated[0]}. Rename one.")
    return Rehearsal(sorted(monitor.declared.values(), key=lambda resource: resource.urn), monitor.outputs)


class _RecordingMonitor(mocks.MockMonitor):
    def __init__(self, stand_ins: StandIns, urn_prefix: str) -> None:
        super().__init__(stand_ins)
        self._urn_prefix = urn_prefix
        self.declared: dict[str, DeclaredResource] = {}
        self.repeated: list[str] = []
        self.outputs: dict[str, Any] = {}

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        """As the engine does, with every ancestor's type: the stock mock keeps the parent's alone."""
        ancestors = parent.split("::")[2] if parent else _STACK
        return f"{self._urn_prefix}::{'' if ancestors == _STACK else f'{ancestors}$'}{type_}::{name}"

    def RegisterResource(self, request: Any) -> Any:
        response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
        if request.type != _STACK:
            declared = _declared(response.urn, request)
            if self.declared.setdefault(response.urn, declared) is not declared:
                self.repeated.append(response.urn)
        return response

    def RegisterResourceOutputs(self, request: Any) -> Any:
        if request.urn.split("::")[2] == _STACK:
            self.outputs = _plain(MessageToDict(request.outputs))
        return super().RegisterResourceOutputs(request)  # type: ignore[no-untyped-call]


def _declared(urn: str, request: Any) -> DeclaredResource:
    provider = request.provider.rpartition("::")[0] or None
    options = {
        "protect": request.protect,
        "ignoreChanges": list(request.ignoreChanges),
        "deleteBeforeReplace": request.deleteBeforeReplace,
        "retainOnDelete": request.retainOnDelete,
        "aliases": [MessageToDict(alias) for alias in request.aliases],
        "customTimeouts": MessageToDict(request.customTimeouts),
    }
    return DeclaredResource(
        urn=urn,
        type=request.type,
        name=request.name,
        inputs=_plain(MessageToDict(request.object)),
        dependencies=sorted({*request.dependencies, *filter(None, [provider])}),
        property_dependencies={key: sorted(needs.urns) for key, needs in request.propertyDependencies.items()},
        parent=None if request.parent.split("::")[2:3] in ([], [_STACK]) else request.parent,
        provider=provider,
        custom=request.custom,
        options={key: value for key, value in options.items() if value},
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, dict):
        return value
    if value.get(_SIGNATURE) == _SECRET:
        return SECRET_MASK
    if value.get(_SIGNATURE) == _RESOURCE_REFERENCE:
        return value["urn"]
    return {key: _plain(item) for key, item in sorted(value.items()) if key != _SIGNATURE}
