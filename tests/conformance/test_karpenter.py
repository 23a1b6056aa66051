"""The real Karpenter, with its kwok provider, on the NodePools and NodeOverlays that a stack declares.

The tests share one stack, in this order, and the last takes it down.
"""

import json
import time
from contextlib import contextmanager

import pytest
import urllib3

from eks_gpu_sandbox.kube.api import dig, has_condition, labels_of
from eks_gpu_sandbox.monitoring.prometheus import query
from eks_gpu_sandbox.nodes.node_pools import CAPACITY_LABEL, INSTANCE_TYPE_LABEL, NODE_CLAIM, NODE_OVERLAY, NODE_POOL
from eks_gpu_sandbox.real import kwok
from eks_gpu_sandbox.simulation.summary import triton_pods
from tests.conformance.karpenter_pools import ROUND_SECONDS, Pools, deployed
from tests.support.cluster import eventually

pytestmark = pytest.mark.conformance

SLOT, MIG_SLOT = {"nvidia.com/gpu": 1}, {"nvidia.com/mig-3g.40gb": 1}


@pytest.fixture(scope="module")
def spot(tmp_path_factory):
    yield from deployed(tmp_path_factory, {})


@pytest.fixture(scope="module")
def outputs(spot):
    return spot.outputs()


@pytest.fixture
def pools(spot, outputs):
    with Pools(spot, outputs) as pools:
        yield pools


def labelled(items, key):
    return [labels_of(item)[key] for item in items]


def names(items):
    return {item["metadata"]["name"] for item in items}


def launches(pools, pool):
    """Every NodeClaim that the pool has had, since a spare one might have come and gone."""
    (node_pool,) = names(pools.api.find(*NODE_POOL, labels=f"eks-gpu/pool={pool}"))
    logs = "".join(file.read_text() for file in pools.sandbox.folder.glob("logs/pods/karpenter-*.log"))
    entries = [json.loads(line) for line in logs.splitlines() if '"created nodeclaim"' in line]
    return sum(entry["NodePool"]["name"] == node_pool for entry in entries)


def expression(spot, alert):
    groups = urllib3.request("GET", f"{spot.sandbox.url('prometheus')}/api/v1/rules").json()["data"]["groups"]
    return next(rule["query"] for group in groups for rule in group["rules"] if rule["name"] == alert)


def uninitialized(spot):
    found = query(spot.sandbox, expression(spot, "KarpenterNodeNotInitialized"))
    return {(labels["node"], labels["pool"]) for labels, _ in found}


def test_the_stack_runs_triton_on_one_spot_node(spot, pools):
    (claim,), (pod,) = pools.claims(), triton_pods(spot.sandbox)

    assert (pod.ready, pod.pool, pod.node) == (True, "burst", claim["status"]["nodeName"])
    assert (labels_of(claim)[CAPACITY_LABEL], labels_of(claim)[INSTANCE_TYPE_LABEL]) == ("spot", "g6.2xlarge")
    for kind in (NODE_POOL, NODE_OVERLAY):
        assert [has_condition(item, "Ready") for item in pools.api.find(*kind)] == [True] * 5


def test_verify_finds_nothing_wrong(spot):
    eventually(lambda: query(spot.sandbox, 'up{namespace="inference"} == 1'), 120)  # the pod has only just started

    results = json.loads(spot.run("eks-gpu", "verify", spot.stack, "--json").stdout)["results"]

    assert "triton echo" in {result["subject"] for result in results if result["status"] == "ok"}
    assert {result["check"] for result in results if result["status"] == "warning"} <= {"prometheus"}


def test_16_pods_on_a_type_with_4_slots_start_4_nodes(pools):
    before = launches(pools, "sliced")

    pools.submit("sliced", 16, SLOT)

    eventually(lambda: len(pools.placed()) == 16, 400)
    assert len(pools.settled("sliced")) == launches(pools, "sliced") - before == 4
    assert [node["status"]["allocatable"]["nvidia.com/gpu"] for node in pools.nodes("sliced")] == ["4"] * 4


@contextmanager
def without_mig_layouts(pools):
    """So a new node's GPUs stay unpartitioned."""
    (policy,) = pools.api.find("nvidia.com/v1", "ClusterPolicy")
    layouts = pools.api.get("v1", "ConfigMap", dig(policy, "spec.migManager.config.name"), "gpu-operator")
    pools.api.patch(layouts, {"data": {"config.yaml": "version: v1\nmig-configs: {}"}})
    try:
        yield
    finally:
        pools.api.patch(layouts, {"data": layouts["data"]})


def test_a_mig_pool_starts_from_zero_with_no_spare_node_while_it_is_partitioned(spot, pools):
    assert pools.claims("mig") == []
    before = launches(pools, "mig")

    with without_mig_layouts(pools):
        pools.submit("mig", 3, MIG_SLOT)
        eventually(lambda: len(pools.nodes("mig")) == 2, 120)
        time.sleep(3 * ROUND_SECONDS)
        assert pools.placed() == []
        assert [has_condition(claim, "Initialized") for claim in pools.claims("mig")] == [False, False]
        eventually(lambda: uninitialized(spot) == {(name, "mig") for name in names(pools.nodes("mig"))}, 200)

    eventually(lambda: len(pools.placed()) == 3, 400)
    assert len(pools.settled("mig")) == launches(pools, "mig") - before == 2
    eventually(lambda: not uninitialized(spot), 200)


def test_karpenter_reports_the_conditions_that_the_alert_on_pools_reads(spot):
    healthy = expression(spot, "KarpenterPoolFailing").replace('status="False"', 'status="True"')

    found = eventually(lambda: query(spot.sandbox, healthy), 200)

    assert {labels["pool"] for labels, _ in found} == {"burst", "sliced", "mig", "fabric", "batch"}
    assert {labels["type"] for labels, _ in found} == {"Ready", "NodeRegistrationHealthy"}


@pytest.mark.parametrize(
    ("pool", "limits", "instance_type", "pods_each"),
    [
        ("burst", SLOT, "g6.2xlarge", 4),
        ("burst", SLOT | {"cpu": 10}, "g6.4xlarge", 1),  # only the fallback has the cores
        ("batch", {"cpu": 3}, "m7i.xlarge", 1),  # the smaller type, of which a limit on cores would allow six
    ],
)
def test_a_burst_of_100_pods_stops_at_the_pools_maximum(pools, pool, limits, instance_type, pods_each):
    busy, before = pools.claims(pool), launches(pools, pool)
    selector = {INSTANCE_TYPE_LABEL: instance_type} if pool == "batch" else {}

    pools.submit(pool, 100, limits, **selector)

    eventually(lambda: len(pools.claims(pool)) >= 3, 120)
    new = [claim for claim in pools.settled(pool) if claim["metadata"]["name"] not in names(busy)]
    assert len(busy) + len(new) == len(busy) + launches(pools, pool) - before == 3
    assert set(labelled(new, INSTANCE_TYPE_LABEL)) == {instance_type}
    on_new = [pod for pod in pools.placed() if pod["spec"]["nodeName"] in {one["status"]["nodeName"] for one in new}]
    assert len(on_new) == pods_each * len(new)


def test_on_demand_is_bought_where_there_is_no_spot(pools):
    def restart_with(text):
        file.write_text(text)
        for pod in pools.api.find("v1", "Pod", "kube-system", labels="app.kubernetes.io/name=karpenter"):
            pools.api.delete(pod)
            eventually(lambda pod=pod: pools.api.current(pod) is None)

    offered = (file := kwok.types_file(pools.sandbox)).read_text()
    types = json.loads(offered)
    for one in types:
        one["offerings"] = [offering for offering in one["offerings"] if '"spot"' not in json.dumps(offering)]
    restart_with(json.dumps(types))
    try:
        pools.submit("sliced", 1, SLOT)
        eventually(pools.placed, 400)
        assert labelled(pools.claims("sliced"), CAPACITY_LABEL) == ["on-demand"]
    finally:
        restart_with(offered)


def test_an_edit_that_karpenter_calls_drift_leaves_a_busy_node_alone(spot, pools):
    (claim,) = pools.claims("burst")  # on spot

    spot.edit({"gpuPools.burst.capacity": "on-demand"})
    spot.up()

    eventually(lambda: has_condition(pools.api.current(claim), "Drifted"))
    time.sleep(3 * ROUND_SECONDS)
    (same,) = pools.claims("burst")
    assert (same["metadata"]["uid"], dig(same, "metadata.deletionTimestamp")) == (claim["metadata"]["uid"], None)


def test_a_change_of_provisioner_leaves_none_of_karpenters_nodes(spot, pools):
    assert pools.claims("burst")
    managed = {"provisioner": None, "capacity": "spot", "nodes": {"min": 1, "max": 3}}

    spot.edit({f"gpuPools.burst.{key}": value for key, value in managed.items()})
    spot.up()

    assert pools.claims("burst") == []
    assert {"eks.amazonaws.com/nodegroup" in labels_of(node) for node in pools.nodes("burst")} == {True}
    eventually(lambda: [pod.ready for pod in triton_pods(spot.sandbox)] == [True], 200)


def test_destroy_leaves_no_node_although_pods_still_run(spot, pools):
    pools.submit("batch", 1, {"cpu": 1})
    eventually(pools.placed, 200)

    spot.pulumi("destroy", "--yes", "--skip-preview")

    assert spot.resources() == []
    assert pools.api.find(*NODE_CLAIM) == []
    assert pools.api.find("v1", "Node", labels="karpenter.sh/nodepool") == []
    assert spot.aws("sqs").list_queues().get("QueueUrls", []) == []
