"""The programs that a group's pods run, as processes on the loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from eks_gpu.plan.serving.group_member import engine_settings, parallel_sizes, worker_command
from tests.support.cluster import eventually
from tests.support.groups import ACROSS, EFA_POOL, stub_plugin
from tests.support.triton import plan, write_tree

HOST = "127.0.0.1"
# It ends when the test gives it a status, and notes a request to stop.
_PROGRAM = """#!/bin/sh
trap 'touch asked' TERM
touch started
until [ -s status ] || [ ! -d /proc/$PPID ]; do sleep 0.05; done
exit $(cat status)
"""


@pytest.fixture(scope="module")
def group():
    return plan(EFA_POOL, **ACROSS).group


@pytest.fixture
def start(group, tmp_path):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]

    def member(rank, *, nodes=2, files=None):
        files = files or {"models/m/1/model.json": '{"model": "org/name"}'}
        folder = write_tree(tmp_path / str(rank), files | {"vllm": _PROGRAM})
        (folder / "vllm").chmod(0o755)
        _, *script, settings = group.member_arguments()
        own = {"nodes": nodes, "port": port, "repository": "models", "joinedFile": "joined", "pauseSeconds": 0}
        variables = {"LWS_WORKER_INDEX": str(rank), "LWS_LEADER_ADDRESS": HOST, "VLLM_HOST_IP": HOST}
        process = subprocess.Popen(
            [sys.executable, "-S", *script, json.dumps(json.loads(settings) | own), *([] if rank else ["vllm"])],
            cwd=folder,
            env=variables | {"PATH": f"{folder}:{os.defpath}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        process.folder = folder
        stack.enter_context(process)
        stack.callback(process.kill)
        stack.callback((folder / "status").write_text, "0")
        return process

    with ExitStack() as stack:
        yield member


def running(*members):
    eventually(lambda: all((member.folder / "started").exists() for member in members))
    return members


@pytest.mark.parametrize(
    ("tensor", "pipeline", "used"),
    [(None, None, (8, 2)), (8, None, (8, 2)), (16, None, (16, 1)), (4, 4, (4, 4)), ("16", 1, (8, 2)), (-4, -4, (8, 2))],
)
def test_the_parallel_sizes_use_every_gpu(tensor, pipeline, used):
    written = {"tensor_parallel_size": tensor, "pipeline_parallel_size": pipeline}
    sizes = parallel_sizes({key: size for key, size in written.items() if size}, gpus=8, nodes=2)
    assert (sizes["tensor_parallel_size"], sizes["pipeline_parallel_size"]) == used


def test_a_worker_is_given_each_setting_in_the_form_that_vllms_parser_takes():
    written = {
        "model": "org/name",
        "enforce_eager": True,
        "enable_prefix_caching": False,
        "disable_log_stats": False,  # a plain switch, with no --no-
        "quantization": None,
        "max_model_len": -1,
        "hf_overrides": {"a": [1, True]},
        "cudagraph_capture_sizes": [1, 8],
        "distributed_timeout_seconds": 5,
    }
    command = worker_command(engine_settings(written, {"gpus": 8, "nodes": 2, "startupSeconds": 60}, 1, "10.0.0.1"))
    assert command == [
        *("vllm", "serve", "org/name", "--headless"),
        *("--distributed-timeout-seconds=5", "--cpu-distributed-timeout-seconds=60"),
        *("--enforce-eager", "--no-enable-prefix-caching", "--max-model-len=-1", '--hf-overrides={"a": [1, true]}'),
        *("--cudagraph-capture-sizes", "1", "8", "--tensor-parallel-size=8", "--pipeline-parallel-size=2"),
        *("--distributed-executor-backend=mp", "--nnodes=2", "--node-rank=1", "--master-addr=10.0.0.1"),
    ]


@pytest.mark.parametrize(
    ("text", "meant", "flag"), [("false", False, "--no-enable-lora"), ("True", True, "--enable-lora")]
)
def test_the_leader_and_a_worker_agree_on_a_boolean_in_quotes(text, meant, flag):
    written, group = {"model": "org/name", "enable_lora": text}, {"gpus": 8, "nodes": 2, "startupSeconds": 60}
    assert engine_settings(written, group, 0, HOST)["enable_lora"] is meant
    assert flag in worker_command(engine_settings(written, group, 1, HOST))


def test_no_engine_starts_before_the_group_is_whole_and_all_stop_with_one(start):
    leader, first = start(0, nodes=3), start(1, nodes=3)
    assert all(member.stdout.readline().startswith("Waiting") for member in (leader, first))
    assert not any((member.folder / file).exists() for member in (leader, first) for file in ("started", "joined"))
    *_, last = running(leader, first, start(2, nodes=3))

    (last.folder / "status").write_text("3")
    assert [member.wait(60) for member in (last, leader, first)] == [1, 1, 1]
    assert last.stderr.read() == "error: vllm ended with status 3.\n"
    assert leader.stderr.read().startswith("error: A worker has stopped")
    assert first.stderr.read().startswith("error: The leader has stopped")


def test_a_worker_that_is_asked_to_stop_stays_until_its_leader_has_drained(start):
    leader, worker = running(start(0), start(1))
    worker.terminate()
    leader.terminate()
    eventually((leader.folder / "asked").exists)
    assert (worker.poll(), (worker.folder / "asked").exists()) == (None, False)
    (leader.folder / "status").write_text("0")
    assert [leader.wait(60), worker.wait(60)] == [0, 0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"models/m/1/model.json": "{}", "models/m/2/model.json": "{}"}, "has 2 model.json files"),
        ({"models/m/1/model.json": "{"}, "is not JSON"),
        ({"models/m/1/model.json": "[]"}, "names no model"),
        ({"models/m/1/model.json": '{"model": "a/b", "data_parallel_size": 2}'}, "Remove data_parallel_size"),
    ],
)
def test_a_repository_that_cannot_serve_gives_one_line(start, files, cause):
    leader = start(0, files=files)
    assert leader.wait(60) == 1
    (line,) = leader.stderr.read().splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("status", "said"), [(None, "has no working aws-ofi-nccl"), (-61, "finds no EFA device"), (0, "NCCL can use EFA")]
)
def test_a_pod_goes_on_only_with_the_plugin_and_a_device(group, tmp_path, status, said):
    if status is not None:
        stub_plugin(tmp_path, status=status)
    command = [sys.executable, "-S", *group.fabric_check_arguments()[1:]]
    result = subprocess.run(command, env=group.env | {"LD_LIBRARY_PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (result.returncode == 0) == (status == 0)
    assert said in result.stdout + result.stderr


def test_the_kubelet_would_leave_the_programs_as_they_are(group):
    assert "$" not in "".join([*group.member_arguments(), *group.fabric_check_arguments()])
