"""A leader and its worker, started by their own commands: the real Triton, front end and vLLM backend on the leader.

vLLM's engine and its command are stand-ins, so this shows what each is given, and not that the two would agree.
"""

import copy
import json
import os
import subprocess
import threading

import boto3
import pytest
import urllib3

from tests.conformance.llm_service import BUCKET, TOKENIZER, tokenizer_files, vllm_model
from tests.conformance.triton_pod import HOST, Pod, free_port
from tests.support.account import moto_account
from tests.support.cluster import eventually
from tests.support.groups import ACROSS, EFA_POOL, stub_plugin
from tests.support.mocks import declare_platform, the

pytestmark = pytest.mark.conformance

KEY = "sesame"
_VLLM = '#!/bin/sh\nprintf "%s\\n" "$@" > /tmp/arguments\nexec sleep 600\n'


@pytest.fixture
def group(tmp_path):
    with moto_account():
        aws_url = os.environ["AWS_ENDPOINT_URL"]
        s3 = boto3.client("s3", region_name="us-east-1", endpoint_url=aws_url)
        s3.create_bucket(Bucket=BUCKET)
        for key, text in (vllm_model("chat") | tokenizer_files()).items():
            s3.put_object(Bucket=BUCKET, Key=f"group/{key}", Body=text)
        service = ACROSS | {"pool": "p", "models": f"s3://{BUCKET}/group", "api": "openai", "apiKey": "key"}
        service["args"] = [f"--tokenizer={TOKENIZER}"]
        declared = declare_platform(gpuPools={"p": EFA_POOL}, triton={"chat": service}, secrets={"key": KEY})
        templates = the(declared, "LeaderWorkerSet").inputs["spec"]["leaderWorkerTemplate"]
        role = the(declared, "ServiceAccount", "chat").inputs["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
        port, members = free_port(), []
        for rank, name in enumerate(("leader", "worker")):
            (folder := tmp_path / name).mkdir()
            spec = _as_scheduled(templates[f"{name}Template"]["spec"], rank, port)
            members.append(Pod(spec, folder, role=role, aws_url=aws_url))
        members[0].secret = {"TRITON_API_KEY": KEY}
        (vllm := tmp_path / "vllm").write_text(_VLLM)
        vllm.chmod(0o755)
        members[1].further_files = {"/opt/image/vllm": vllm}
        yield members


def _as_scheduled(template, rank, port):
    """With what the controller and the kubelet fill in, on the loopback."""
    spec = copy.deepcopy(template)
    filled = {"LWS_WORKER_INDEX": str(rank), "LWS_LEADER_ADDRESS": HOST, "VLLM_HOST_IP": HOST}
    for container in (*spec["initContainers"], *spec["containers"]):
        kept = [variable for variable in container["env"] if variable["name"] not in filled]
        container["env"] = [*({"name": name, "value": value} for name, value in filled.items()), *kept]
    arguments = spec["containers"][0]["args"]
    arguments[3] = json.dumps(json.loads(arguments[3]) | {"port": port, "pauseSeconds": 0})
    return spec


def test_the_check_stops_a_pod_of_an_image_without_the_plugin_and_passes_with_it(group, tmp_path):
    leader, _ = group
    stopped = leader.prepare("check-efa")
    assert stopped.returncode == 1
    assert "NCCL would fall back to TCP, because the image has no working aws-ofi-nccl" in stopped.stderr

    plugin = stub_plugin(tmp_path, status=0)
    leader.further_files = {f"/opt/image/{plugin.name}": plugin}
    leader.spec["initContainers"][0]["env"].append({"name": "LD_LIBRARY_PATH", "value": "/opt/image"})
    assert leader.prepare("check-efa").stdout == "NCCL can use EFA.\n"


def test_the_leader_serves_once_its_worker_has_come_and_stops_when_that_goes(group, tmp_path):
    leader, worker = group
    assert [member.copy().returncode for member in group] == [0, 0]
    command, started = worker._command(worker.server, *worker._image()), []

    def start_late():
        eventually(lambda: leader.log.exists() and "Waiting for the group" in leader.log.read_text())
        with subprocess.Popen(command) as process:  # its pod dies with the thread that started it
            started.append(process)

    threading.Thread(target=start_late, daemon=True).start()
    try:
        with leader.serving():
            body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
            url = leader.url("openai", "/v1/chat/completions")
            answers = [
                urllib3.request("POST", url, json=body, headers=headers, timeout=120).status
                for headers in ({"Authorization": f"Bearer {KEY}"}, None)
            ]
            assert answers == [200, 401]

            shared = {"tensor_parallel_size": 8, "pipeline_parallel_size": 2, "nnodes": 2, "master_addr": HOST}
            settings = json.loads((tmp_path / "leader/models/chat/1/model.json").read_text())
            assert (shared | {"model": "acme/chat", "node_rank": 0}).items() <= settings.items()
            words = (tmp_path / "worker/tmp/arguments").read_text().splitlines()
            assert words[:3] == ["serve", settings.pop("model"), "--headless"]
            assert set(words[3:]) == {f"--{k.replace('_', '-')}={v}" for k, v in (settings | {"node_rank": 1}).items()}
            assert (tmp_path / "worker/tmp/joined").exists()

            started[0].kill()
            eventually(lambda: "error: A worker has stopped" in leader.log.read_text())
            eventually(lambda: not leader.passes("readinessProbe"))
    finally:
        for process in started:
            process.kill()
