"""What `check` makes of `nodes`."""

import json

import pytest

from eks_gpu.live.bench.sizing import pod_hourly_usd
from tests.support.findings import planned
from tests.support.groups import ACROSS, EFA_POOL
from tests.support.llm_configs import LLAMA_70B, decoder
from tests.support.triton import findings, plan, plan_all, shared, write_tree

LLAMA_405B = decoder(16384, 126, 128, 8, 53248, 128256, 131072)  # 756 GiB of weights
_CONFIG = 'backend: "vllm" parameters {key: "REPORT_CUSTOM_METRICS" value {string_value: "true"}}'
_SELF_PLACED = " instance_group [{count: 1, kind: KIND_MODEL}]"
NO_EFA = {"instanceType": "p5.48xlarge", "nodes": {"max": 4}, "fastStart": True}


def codes(found):
    return [(one.severity, one.code) for one in found]


def of_model(root, config=LLAMA_70B, *, arguments=None, files=None, on=EFA_POOL, **keys):
    written = {"model": "org/name", "max_model_len": 8192} | (arguments or {})
    model = {"m/config.pbtxt": _CONFIG + _SELF_PLACED, "m/1/model.json": json.dumps(written)}
    write_tree(root / "models", model | {"m/1/config.json": json.dumps(config)} | (files or {}))
    return findings(on | {"nodes": {"max": 8}}, root=root, **ACROSS | {"models": "models"} | keys)


@pytest.mark.parametrize(
    ("pool", "keys", "expected"),
    [
        (EFA_POOL, {}, []),
        (NO_EFA, {}, [("warning", "nodes-without-efa")]),
        (EFA_POOL, {"env": {"NCCL_NET": "Socket"}}, [("warning", "nodes-without-efa")]),
        (EFA_POOL, {"image": None}, [("warning", "nodes-image")]),
        (shared("mps"), {}, [("error", "nodes-shared-pool")]),
        (shared("time-slicing"), {"gpus": 1}, [("error", "nodes-shared-pool")]),
        (EFA_POOL, {"gpus": 4}, [("error", "nodes-gpus")]),
        (EFA_POOL, {"gpus": 16}, [("error", "too-many-gpus")]),
        (EFA_POOL, {"backend": "trtllm"}, [("error", "nodes-backend")]),
        (EFA_POOL, {"command": ["serve", "$(MODEL_REPOSITORY)"]}, [("error", "nodes-command")]),
        (EFA_POOL, {"image": "registry.example.com/tritonserver:26.01-efa"}, [("error", "nodes-release")]),
        (EFA_POOL, {"env": {"VLLM_HOST_IP": "10.0.0.1"}}, [("error", "reserved-variable")]),
        (EFA_POOL, {"replicas": 3}, [("error", "pool-too-small")]),
        (EFA_POOL, {"nodes": 3}, [("warning", "update-has-gap")]),
    ],
)
def test_each_mistake_gives_one_finding(pool, keys, expected):
    assert codes(findings(pool, **ACROSS | keys)) == expected


@pytest.mark.parametrize(
    ("nodes", "replicas", "surge"), [(4, 1, 1), (3, 1, 0), (5, 2, 0), (6, 2, 1), (5, {"max": 2}, 0)]
)
def test_a_further_group_comes_first_only_where_all_of_it_fits(nodes, replicas, surge):
    rollout = plan(EFA_POOL | {"nodes": {"max": nodes}}, **ACROSS, replicas=replicas).rollout
    assert (rollout.max_surge, rollout.max_unavailable) == (surge, 1 - surge)


def test_a_neighbour_finds_the_groups_nodes_taken():
    _, report = plan_all({"a": ACROSS | {"replicas": 2}, "b": {}}, EFA_POOL)
    assert {one.code for one in report.errors} == {"pool-too-small"}
    assert "nodes.max to 5" in report.errors[0].message


@pytest.mark.parametrize(
    ("keys", "blamed"), [({"nodes": 8}, "nodes"), ({"nodes": 3}, "nodes"), ({"replicas": 3}, "replicas")]
)
def test_want_of_room_is_reported_at_a_key_that_was_written(keys, blamed):
    (finding,) = findings(EFA_POOL, **ACROSS | keys)
    assert finding.path.rpartition(".")[2] == blamed


def test_no_service_takes_the_name_of_the_controllers_service():
    _, report = plan_all({"a": ACROSS, "a-vllm-group": {}}, EFA_POOL | {"nodes": {"max": 8}})
    assert codes(report.findings) == [("error", "name-taken")]


def test_the_weights_are_counted_across_nodes(tmp_path):
    assert of_model(tmp_path, LLAMA_405B) == []  # 47 GiB on each of 16 H100
    (alone,) = of_model(tmp_path, LLAMA_405B, arguments={"tensor_parallel_size": 8}, nodes=1, on=EFA_POOL)
    assert alone.code == "llm-memory"
    (small,) = of_model(tmp_path, LLAMA_405B, on=EFA_POOL | {"instanceType": "p4d.24xlarge"})
    assert "each of 16 GPUs" in small.message
    assert "set `nodes: 3`" in small.message  # 31.5 GiB on each A100 of 40


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"arguments": {"tensor_parallel_size": 16}}, []),
        ({"arguments": {"tensor_parallel_size": 4}}, [("warning", "nodes-overruled")]),
        ({"arguments": {"distributed_executor_backend": "ray"}}, [("warning", "nodes-overruled")]),
        ({"arguments": {"data_parallel_size": 2}}, [("error", "nodes-models")]),
        ({"files": {"m/2/model.json": '{"model": "org/name"}'}}, [("error", "nodes-models")]),
        ({"files": {"m/config.pbtxt": _CONFIG}}, [("error", "vllm-kind")]),
        ({"config": decoder(3584, 28, 28, 4, 18944, 152064, 32768)}, [("error", "llm-parallel")]),  # 28 heads
    ],
)
def test_a_repository_is_judged_as_the_pods_will_complete_it(tmp_path, change, expected):
    assert codes(of_model(tmp_path, **change)) == expected


def test_the_cni_must_enforce_the_policy():
    keys = {"gpuPools": {"p": EFA_POOL}, "triton": {"s": ACROSS | {"pool": "p", "models": "s3://acme/m"}}}
    whole, _ = planned(**keys)
    (cni,) = (addon for addon in whole.cluster.addons if addon.name == "vpc-cni")
    assert cni.configuration["enableNetworkPolicy"] == "true"
    _, report = planned(cluster={"networkPolicy": False}, **keys)
    assert [(one.code, one.path) for one in report.errors] == [("policy-unenforced", "triton.s.nodes")]


def test_bench_prices_a_replica_as_all_of_its_nodes():
    service = plan(EFA_POOL, **ACROSS)
    assert pod_hourly_usd(service) == pytest.approx(2 * service.pool.machine.hourly_usd)
