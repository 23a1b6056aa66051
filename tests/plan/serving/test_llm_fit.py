import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eks_gpu.hub.llm import UnsuitableModelError, llm_repository
from eks_gpu.plan.serving.llm_shape import GIB, llm_of
from tests.support import llm_configs
from tests.support.llm_configs import DEEPSEEK_V3, LLAMA_8B, LLAMA_70B, QWEN_7B
from tests.support.triton import findings, plan, write_tree

REPORTS = 'parameters {key: "REPORT_CUSTOM_METRICS" value {string_value: "true"}}'
AWQ = {"quantization_config": {"quant_method": "awq", "bits": 4}}


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        *[("LLAMA_8B", 8.03), ("LLAMA_70B", 70.55), ("QWEN_7B", 7.62), ("SMOLLM_135M", 0.1345)],
        *[("MIXTRAL", 46.7), ("QWEN_30B_A3B", 30.5), ("DEEPSEEK_V3", 671), ("GPT2", 0.124)],
        *[("GEMMA_2_9B", 9.24), ("GEMMA_3_4B", 3.88)],
    ],
)
def test_the_count_of_parameters_is_the_published_one(name, billions):
    assert llm_of(getattr(llm_configs, name), {}, None).parameters / 1e9 == pytest.approx(billions, rel=0.005)


def test_the_cache_of_a_token():
    llama, deepseek = llm_of({"text_config": LLAMA_70B}, {}, None), llm_of(DEEPSEEK_V3, {}, None)
    assert [llama.cache_bytes(1, *sizes) / 1024 for sizes in ((1, 1), (4, 1), (16, 1), (4, 2))] == [320, 80, 40, 40]
    assert deepseek.cache_bytes(1, 8) == 61 * (512 + 64) * 2
    half_windowed = LLAMA_70B | {"sliding_window": 100, "layer_types": ["sliding_attention", "full_attention"] * 40}
    assert llm_of(half_windowed, {}, None).cache_bytes(1000) == 320 * 1024 * (100 + 1000) / 2


@pytest.mark.parametrize(
    ("more", "arguments", "stored_gib", "gib", "download_gib"),
    [
        ({}, {}, None, 131.4, 131.4),
        ({}, {}, 100, 100, 100),
        ({"torch_dtype": "float32"}, {}, 260, 130, 260),
        ({}, {"quantization": "fp8"}, 131, 67.7, 131),  # 68.45 billion at a byte, and 2.1 billion at two
        (AWQ, {}, None, 37.7, 37.7),
        ({"quantization_config": {"quant_method": "modelopt"}}, {}, 68, 68, 68),
    ],
)
def test_the_weights_follow_their_format(more, arguments, stored_gib, gib, download_gib):
    llm = llm_of(LLAMA_70B | more, arguments, stored_gib and stored_gib * GIB)
    assert (llm.weight_bytes / GIB, llm.download_bytes / GIB) == pytest.approx((gib, download_gib), abs=0.1)


@pytest.fixture
def check(tmp_path):
    def check(config, instance_type, *, pool=None, gpus=1, planner=findings, **arguments):
        files = {
            "chat/config.pbtxt": f'backend: "vllm" instance_group {{kind: KIND_MODEL}} {REPORTS}',
            "chat/1/model.json": json.dumps({"model": "acme/chat", "tensor_parallel_size": gpus} | arguments),
            "chat/1/config.json": json.dumps(config),
        }
        on = {"instanceType": instance_type, "nodes": {"max": 2}, "diskGib": 1000} | (pool or {})
        return planner(on, root=write_tree(tmp_path, files), models=".", backend="vllm", gpus=gpus)

    return check


def test_a_context_that_does_not_fit_is_refused_with_one_that_does(check):
    """15 GiB of weights leave an L4 under 3 for the cache, at 128 KiB a token."""
    (finding,) = check(LLAMA_8B, "g6.2xlarge")
    assert (finding.severity, finding.path) == ("error", "triton.s.models")
    assert re.search('15.0 GiB for weights and 16.0 GiB .* 131,072 tokens.*"max_model_len": 16384', finding.message)
    assert check(LLAMA_8B, "g6.2xlarge", max_model_len=16384) == check(LLAMA_8B, "g6.2xlarge", max_model_len=-1) == []


@pytest.mark.parametrize("instance_type", ["g6.2xlarge", "g6e.12xlarge", "p5.48xlarge"])
def test_what_is_said_to_fit_does(check, instance_type):
    (finding,) = check(LLAMA_70B, instance_type, max_model_len=8192)
    other = re.search(r"whole GPUs of ([\w-]+\.\w+)", finding.message)
    gpus = int(re.search(r"`gpus: (\d+)`", finding.message)[1])
    assert check(LLAMA_70B, other[1] if other else instance_type, gpus=gpus, max_model_len=8192) == []


@pytest.mark.parametrize(
    ("config", "instance_type", "keys", "severity", "says"),
    [
        (QWEN_7B, "g6.48xlarge", {"gpus": 8}, "error", "one of 1, 2, 4"),
        (LLAMA_8B, "g6.12xlarge", {"gpus": 3}, "error", "does not divide"),
        (LLAMA_8B, "g6.2xlarge", {"max_model_len": 32768}, "warning", "leaves under 2 GiB"),
        (LLAMA_70B, "g6.2xlarge", {"cpu_offload_gb": 120}, "warning", "131.4 GiB"),
        (LLAMA_70B | {"model_type": "jamba"}, "g6.2xlarge", {}, "warning", "131.4 GiB"),
        (
            LLAMA_70B | {"num_hidden_layers": 2000},
            "g6.2xlarge",
            {"pool": {"diskGib": 9000}},
            "error",
            "the experimental `nodes: 8`",
        ),
        (LLAMA_70B, "g6e.12xlarge", {"gpus": 4, "max_model_len": 99, "pool": {"diskGib": 150}}, "error", "to 192"),
        (
            LLAMA_8B,
            "p5.4xlarge",
            {"max_model_len": 99, "pool": {"sharing": {"mode": "mig", "profiles": {"1g.10gb": 7}}}},
            "error",
            "8.8 GiB of pool p's 1g.10gb",
        ),
    ],
)
def test_what_does_not_fit_is_named(check, config, instance_type, keys, severity, says):
    (finding,) = (one for one in check(config, instance_type, **keys) if one.code != "weights-disk")
    assert (finding.severity, says in finding.message) == (severity, True), finding.message


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        (LLAMA_70B, {"model": "acme/chat-FP8", "max_model_len": 99}),
        (LLAMA_70B, {"model": "acme/chat-GGUF:Q4_K_M"}),
        (LLAMA_8B, {"gpu_memory_utilization": 0.5, "kv_cache_memory_bytes": 2**30}),
        (LLAMA_8B, {"kv_cache_dtype": "int4_per_token_head"}),
        (LLAMA_8B | {"rope_scaling": {"type": "longrope"}, "original_max_position_embeddings": 4096}, {}),
    ],
)
def test_what_vllm_may_fit_in_another_way_is_not_refused(check, config, keys):
    assert [one for one in check(config, "g6.2xlarge", **keys) if one.severity == "error"] == []


def test_a_pod_reserves_disk_for_its_weights(check):
    service = check(LLAMA_70B | AWQ, "p5.48xlarge", gpus=2, max_model_len=8192, planner=plan)
    assert service.pod.disk_mib == (1 + 1 + 38) * 1024


@pytest.mark.parametrize("name", ["SMOLLM_135M", "QWEN_7B", "MIXTRAL", "LLAMA_70B", "DEEPSEEK_V3"])
def test_a_written_repository_passes_on_its_advised_pool(tmp_path, name):
    config = json.dumps(getattr(llm_configs, name))
    written = llm_repository("chat", model="acme/chat", revision="a" * 40, config=config, weights_bytes=None)
    pool = written.suggestion.pool | {"nodes": {"max": 2}}
    assert findings(pool, root=write_tree(tmp_path, written.files), models=".", **written.service) == []


def test_a_model_that_no_node_holds_is_not_written():
    with pytest.raises(UnsuitableModelError, match="no single node"):
        llm_repository("chat", model="acme/chat", revision=None, config=json.dumps(LLAMA_70B), weights_bytes=2**42)


ANYTHING = st.sampled_from([None, 0, -1, 1, 7, 10**30, 0.5, True, "a", [], [{}], {}, {"a": {"weights": 1}}])


@given(st.dictionaries(st.sampled_from([*DEEPSEEK_V3, "text_config", "layer_types", "sliding_window"]), ANYTHING))
def test_any_config_is_sized_or_passed_over(changes):
    llm = llm_of(DEEPSEEK_V3 | changes, {}, None)
    assert llm is None or (llm.weight_bytes > 0 and llm.cache_bytes(10) >= 0)
