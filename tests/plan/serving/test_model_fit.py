"""What only the stack knows: the pod's image, GPUs, disk and neighbours."""

import json

import pytest

from tests.support.model_mutations import python
from tests.support.triton import findings, plan_all, shared, write_tree

FOUR_GPUS = {"instanceType": "g6.12xlarge", "nodes": {"max": 3}}
T4 = {"instanceType": "g4dn.2xlarge", "nodes": {"max": 3}}
REPORTS = 'backend: "vllm" parameters {key: "REPORT_CUSTOM_METRICS" value {string_value: "true"}}'


def vllm(name="llm", group="kind: KIND_MODEL", **arguments):
    config = f"{REPORTS} instance_group {{ {group} }}" if group else REPORTS
    return {f"{name}/config.pbtxt": config, f"{name}/1/model.json": json.dumps({"model": "acme/chat"} | arguments)}


@pytest.fixture
def said(tmp_path):
    def said(files, pool=FOUR_GPUS, **keys):
        keys = {"backend": "vllm"} | keys if any(name.endswith("model.json") for name in files) else keys
        found = findings(pool, root=write_tree(tmp_path, files), models=".", **keys)
        return " | ".join(f"{one.severity} {one.code}: {one.message}" for one in found)

    return said


@pytest.mark.parametrize(
    ("files", "keys", "start", "says"),
    [
        ({"m/1/model.onnx": ""}, {"backend": "vllm"}, "error wrong-backend", "Set `backend: default`"),
        ({"m/1/model.onnx": ""} | vllm(), {}, "error wrong-backend", "Move it"),
        (python("m", "instance_group {gpus: [0, 1]}"), {}, "error gpu-number", "Set `gpus: 2`"),
        (python("m", "instance_group {kind: KIND_GPU gpus: 4}"), {"gpus": 4}, "error gpu-number", "type with 5 GPUs"),
        (python("m", "instance_group {gpus: 1}"), {"pool": shared("mps")}, "error gpu-number", "pool of whole GPUs"),
        (python("m", "sequence_batching {}"), {"replicas": 2}, "warning sequence-on-many-pods", "`replicas: 1`"),
        (python("m", "instance_group {count: 48}"), {}, "warning many-processes", "24.5 GiB"),
        (python("m", "max_batch_size: 8"), {}, "warning no-batching", "Add `dynamic_batching {}`"),
        (python("m", "input {name: 'a' data_type: 8 dims: [-1, 4]}"), {}, "warning no-batching", "max_batch_size: 32"),
        (
            python("m", "") | {"m/1/requirements.txt": "torch"},
            {},
            "warning requirements-unused",
            "m/1/requirements.txt",
        ),
        (python("m", "") | {"requirements.txt": "torch"}, {}, "warning requirements-unused", "Nothing installs"),
        (vllm(tensor_parallel_size=2), {}, "error vllm-gpus", "Set `gpus: 2`"),
        (vllm(tensor_parallel_size=2, data_parallel_size=4), {}, "error vllm-gpus", "a type with 8 GPUs"),
        (vllm(tensor_parallel_size=8, pipeline_parallel_size=2), {}, "error vllm-gpus", "no type has that many"),
        (vllm(group="kind: KIND_GPU", tensor_parallel_size=2), {"gpus": 2}, "error vllm-kind", "KIND_MODEL"),
        (vllm(group="", pipeline_parallel_size=2), {"gpus": 2}, "error vllm-kind", "KIND_MODEL"),
        ({"m/config.pbtxt.txt": "", "m/1/model.onnx": ""}, {}, "warning models-config", "Move it to m/config.pbtxt"),
        (vllm() | {"llm/1/config.json": "Access is restricted"}, {}, "warning llm-config", "not checked"),
        (vllm() | {"llm/1/config (1).json": "{}"}, {}, "warning llm-config", "config (1).json"),
        (vllm(tensor_paralel_size=1), {}, "warning vllm-argument", "mean tensor_parallel_size?"),
        (vllm(**{"max-model-len": 9}), {}, "error vllm-argument", "mean max_model_len?"),
        (vllm(enforce_eager="False"), {}, "warning vllm-argument", '"enforce_eager": false'),
        (vllm(gpu_memory_utilization=90), {}, "error vllm-argument", "fraction"),
        (vllm(model="https://huggingface.co/a/b"), {}, "warning vllm-argument", "org/name"),
        (vllm(model="OWNER/MODEL"), {}, "warning vllm-argument", "org/name"),
        (vllm(dtype="bfloat16"), {"pool": T4}, "error gpu-data-type", "float16"),
        (vllm(), {"pool": shared("mps")}, "warning vllm-memory", "0.22 or less"),
        (vllm("a") | vllm("b"), {"gpus": 2}, "warning vllm-memory", "180% of one GPU's memory for a, b"),
        (vllm(group="kind: KIND_MODEL count: 2"), {}, "warning vllm-memory", "0.45 or less"),
        (vllm(model="/weights/llama"), {}, "error model-path", "/weights/llama"),
        (vllm(model="/tmp/llama"), {}, "warning model-path", "/tmp/llama"),
        (
            {"m/1/model.plan": "", "m/config.pbtxt": "input {name: 'a' data_type: TYPE_BF16 dims: 1}"},
            {"pool": T4},
            "warning gpu-data-type",
            "FP16",
        ),
    ],
)
def test_a_model_that_does_not_suit_its_pod_is_named(said, files, keys, start, says):
    text = said(files, **keys)
    assert (text.startswith(start), says in text, " | " in text) == (True, True, False), text


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        ({"m/1/model.onnx": ""}, {"backend": "vllm", "image": "acme/both:1"}),
        (python("m", "instance_group {gpus: [0, 1]}"), {"gpus": 2}),
        (python("m", "sequence_batching {} instance_group {count: 48 kind: KIND_CPU}"), {}),
        (python("m", "max_batch_size: 8 dynamic_batching {}") | {"m/requirements.txt": ""}, {"image": "acme/torch:1"}),
        ({"m/1/model.plan": "", "m/config.pbtxt": "max_batch_size: 8"}, {}),  # TensorRT turns batching on
        (vllm(tensor_parallel_size=2, dtype="bfloat16"), {"gpus": 2}),
        (vllm("a", "kind: KIND_GPU gpus: 0") | vllm("b", "kind: KIND_GPU gpus: 1"), {"gpus": 2}),
        (vllm("a", gpu_memory_utilization=0.7) | vllm("b", gpu_memory_utilization=0.3), {}),
        (vllm("a") | vllm("b"), {"args": ["--model-control-mode=explicit", "--load-model=a"]}),
        (vllm(model="/weights/llama"), {"image": "acme/llama:1"}),
    ],
)
def test_a_model_that_suits_its_pod_passes_in_silence(said, files, keys):
    assert said(files, **keys) == ""


@pytest.mark.parametrize(("instances", "warned"), [(15, []), (16, ["triton.a.models"])])
def test_mps_clients_are_counted_over_the_pods_that_can_meet_on_a_gpu(tmp_path, instances, warned):
    """Two pods of 16 or 17 processes, and two of 8, against MPS's 48."""
    write_tree(tmp_path / "a", python("m", f"instance_group {{count: {instances}}}"))
    write_tree(tmp_path / "b", python("m", "instance_group {count: 7}"))
    services = {"a": {"models": "a", "replicas": 2}, "b": {"models": "b", "replicas": 9}}
    _, report = plan_all(services, shared("mps", instanceType="g6e.2xlarge"), root=tmp_path)
    assert [found.path for found in report.findings if found.code == "mps-clients"] == warned


def test_weights_that_the_disk_cannot_hold_get_a_warning_and_a_size_that_works():
    pool, keys = (
        {"instanceType": "g6e.48xlarge", "nodes": {"max": 2}},
        {"backend": "vllm", "gpus": 8, "gpuMemoryGib": 300},
    )
    (finding,) = findings(pool, **keys)
    assert "diskGib to 394" in finding.message  # a pod gets nine tenths of what 60 GiB of images leave
    assert findings(pool | {"diskGib": 394}, **keys) == []


@pytest.mark.parametrize(
    ("flag", "keys", "says"),
    [
        ("--log-verbos=1", {}, ""),
        ("--log_verbose=1", {}, "mean --log-verbose?"),
        ("--allow-client-shm=1", {}, ""),
        ("--allow-client-shm=1", {"tritonVersion": "25.10"}, "came with 26.04"),
    ],
)
def test_a_flag_that_the_release_lacks_gets_a_warning(flag, keys, says):
    assert [says in found.message for found in findings(args=[flag], **keys)] == ([True] if says else [])
