"""The provider that the engine talks to."""

import asyncio
import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import grpc
import pulumi
from pulumi.provider import ConstructResult, Provider
from pulumi.provider.server import ProviderServicer
from pulumi.runtime.proto import provider_pb2_grpc
from pulumi.runtime.stack import wait_for_rpcs

from eks_gpu.package.arguments import Arguments
from eks_gpu.package.schema import PLATFORM, package_schema
from eks_gpu.program.config import plain_refusals

# As in Pulumi's own plugins. Declaring one platform keeps the next call waiting.
_GRPC_OPTIONS = [("grpc.max_receive_message_length", 400 * 2**20), ("grpc.server_max_unrequested_time_in_server", 1800)]
# The SDK holds a thread for each resource under way. With Python's few, a small machine would make six at a time.
_MAX_THREADS = 1024
# The arguments and the AWS provider's URN of the call in hand, which the SDK does not pass on.
_CALL: ContextVar[tuple[Arguments, str | None]] = ContextVar("call")


class _PlatformProvider(Provider):
    def construct(
        self, name: str, resource_type: str, inputs: pulumi.Inputs, options: pulumi.ResourceOptions | None = None
    ) -> ConstructResult:
        from eks_gpu.package.construct import construct_platform  # the cloud SDKs are slow, and a schema needs none

        if resource_type != PLATFORM:
            raise pulumi.RunError(f"This package has no {resource_type}. Its one resource is {PLATFORM}.")
        arguments, aws_provider_urn = _CALL.get()
        with plain_refusals():
            return construct_platform(
                name, arguments, options or pulumi.ResourceOptions(), aws_provider_urn=aws_provider_urn
            )


class PlatformServicer(ProviderServicer):
    def __init__(self, engine_address: str) -> None:
        schema = package_schema()
        super().__init__(_PlatformProvider(schema["version"], json.dumps(schema)), [], engine_address)

    async def Construct(self, request: Any, context: Any) -> Any:
        arguments = Arguments.read(request.inputs)
        # The plan holds plain values, so the whole platform depends on what its arguments came from.
        sources = arguments.dependencies.union(*(needs.urns for needs in request.inputDependencies.values()))
        request.dependencies.extend(sorted(sources.difference(request.dependencies)))
        request.ClearField("inputs")
        _CALL.set((arguments, request.providers.get("aws", "").rpartition("::")[0] or None))
        try:
            response = await super().Construct(request, context)
            await wait_for_rpcs()  # the SDK waits for no `apply`, and would miss the GPU Operator's refusal
        except pulumi.RunError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return response


async def serve(engine_address: str) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    server = grpc.aio.server(options=_GRPC_OPTIONS)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(PlatformServicer(engine_address), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    try:
        await server.wait_for_termination()
    finally:
        await server.stop(None)  # or gRPC calls into a closed loop, and prints tracebacks


def main() -> None:
    # The engine's address comes last, after any flags for logs and traces.
    if not sys.argv[1:]:
        sys.exit("Pulumi starts this plugin. Run `pulumi package add` with this folder's path in your project.")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(sys.argv[-1]))
