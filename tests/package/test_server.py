"""The plugin's server, on a real port."""

import asyncio
import json
import threading

import grpc
from pulumi.runtime import proto
from pulumi.runtime.proto import provider_pb2_grpc

from eks_gpu.package.server import serve


def while_serving(work, capsys):
    """Runs `work` with the port that the server printed for the engine."""

    async def run():
        server = asyncio.create_task(serve("127.0.0.1:0"))
        while not (port := capsys.readouterr().out) and not server.done():
            await asyncio.sleep(0.01)
        try:
            return await work(int(port))
        finally:
            server.cancel()
            await asyncio.wait([server])

    return asyncio.run(run())


def test_the_engine_gets_the_schema_and_a_version_that_it_can_parse(capsys):
    async def ask(port):
        async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
            return await provider_pb2_grpc.ResourceProviderStub(channel).GetSchema(proto.GetSchemaRequest())

    schema = json.loads(while_serving(ask, capsys).schema)
    assert list(schema["resources"]) == ["eks-gpu:index:GpuPlatform"]
    # Python's 1.0.0rc1 and 1.0.0.dev0 are not semantic versions.
    assert [part.isdecimal() for part in schema["version"].split(".")] == [True] * 3


def test_slow_resources_do_not_queue_for_threads(capsys):
    """The SDK holds a thread of the loop's executor for as long as each resource takes."""
    everyone = threading.Barrier(100, timeout=5)

    async def register(_):
        return await asyncio.gather(*(asyncio.to_thread(everyone.wait) for _ in range(100)))

    assert sorted(while_serving(register, capsys)) == list(range(100))
