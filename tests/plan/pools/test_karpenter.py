"""What is refused of a pool with `provisioner: karpenter`, and what else in the plan knows of it."""

import json

import pytest

from eks_gpu.core.findings import Report
from eks_gpu.plan.addons.karpenter_role import controller_statements, passing_statement, queue_name
from eks_gpu.plan.addresses import address_need
from eks_gpu.plan.pools.karpenter import karpenter_pool
from eks_gpu.plan.pools.karpenter_keys import MAX_KARPENTER_POOLS
from eks_gpu.plan.pools.managed_group import managed_group, pool_nodes
from eks_gpu.plan.pools.pool import plan_pool
from eks_gpu.spec.pool import GpuPoolSpec
from tests.support.company import KEY
from tests.support.findings import one_pool, planned
from tests.support.karpenter_pools import RESERVATION, karpenter
from tests.support.mirror import NO_INTERNET
from tests.support.stack_files import only_error, spec_of, stack_text

RESERVED = {"reservation": RESERVATION}
BLOCK = {"capacityBlock": RESERVATION, "start": "2099-01-01T11:30:00Z", "end": "2099-01-08T11:30:00Z"}
ZONE = {"zones": ["us-east-1a"]}


def with_pool(**keys):
    return {"gpuPools": {"p": karpenter(**keys)}}


@pytest.mark.parametrize(
    ("keys", "path", "alternative"),
    [
        (with_pool(nodes=2), "nodes", "`nodes: {max: 2}`"),
        (with_pool(instance_type="p5.48xlarge", capacity=BLOCK, **ZONE), "capacity", "managed node group"),
        (with_pool(instance_type="p5.48xlarge", capacity=[BLOCK, "spot"], **ZONE), "capacity", "pool of its own"),
        (with_pool() | {"cluster": {"version": "1.37"}}, "provisioner", '"1.36"'),
        (with_pool(maxUnavailable=1), "maxUnavailable", "Remove it"),
        (with_pool(nodeRepair=True), "nodeRepair", "managed node group"),
        (with_pool(capacity=["on-demand", "spot"]), "capacity", "spot, then on-demand"),
        (with_pool(capacity=["spot", RESERVED], **ZONE), "capacity", "a reservation, then spot"),
        (with_pool(capacity=["spot", "spot"]), "capacity", "Keep one"),
        (with_pool(capacity=[RESERVED, "spot"]), "zones", "that zone among them"),
        (with_pool(capacity=[RESERVED], fallbackTypes=["g6.4xlarge"], **ZONE), "fallbackTypes", "Remove"),
        (with_pool(capacity=[RESERVED | {"market": "spot"}], **ZONE), "capacity.0", "Keep spot, reservation"),
        (with_pool(fallbackTypes=["g6.12xlarge"]), "fallbackTypes.0", "pool of its own"),
        (with_pool(labels={"karpenter.sh/nodepool": "x"}), "labels.karpenter.sh/nodepool", "prefix of your own"),
        (with_pool(tags={"karpenter.sh/nodeclaim": "x"}), "tags.karpenter.sh/nodeclaim", "prefix of your own"),
        (with_pool(taints=["karpenter.sh/disrupted"]), "taints", "prefix of your own"),
        (with_pool(userData="#" * 12_000, labels={f"k{n}": "v" * 60 for n in range(20)}), "userData", "Shorten"),
        (one_pool(capacity=["spot", "on-demand"]), "capacity", "`provisioner: karpenter`"),
    ],
)
def test_what_karpenter_would_not_do_is_refused_with_the_alternative(keys, path, alternative):
    plan, report = planned(**keys)
    (error,) = report.errors
    assert (plan, error.path) == (None, f"gpuPools.p.{path}")
    assert alternative in error.message


def test_the_owners_karpenter_may_know_a_newer_kubernetes():
    plan, report = planned(
        **with_pool(), cluster={"existing": "theirs", "version": "1.37"}, install={"karpenter": False}
    )
    assert "karpenter" not in plan.addons
    assert "owners-karpenter" in {warning.code for warning in report.warnings}


def test_a_cpu_pool_is_held_to_the_same_rules():
    _, report = planned(cpuPools={"c": karpenter("m7i.large", nodes=1, capacity=["on-demand", "spot"])})
    assert {error.path for error in report.errors} == {"cpuPools.c.nodes", "cpuPools.c.capacity"}


def test_a_stack_file_takes_a_list_and_names_its_bad_entry(tmp_path):
    pool = "provisioner: karpenter, zones: [us-east-1a], capacity: "
    spec = spec_of(tmp_path, stack_text(pool=pool + f"[{{reservation: {RESERVATION}}}, Spot]"))
    (read,) = spec.gpu_pools.values()
    assert (read.capacity.reservation, read.markets) == (RESERVATION, ("spot",))
    error = only_error(tmp_path, stack_text(pool=pool + "[spot, ondemnd]"))
    assert error.path.endswith(".capacity.1")
    assert "not a kind of capacity" in error.message


def test_a_list_of_one_is_the_same_managed_group():
    one, listed = (managed_group(planned(**one_pool(capacity=way))[0].pools["p"]) for way in ("spot", ["spot"]))
    assert one == listed


def test_a_cheaper_fallback_is_warned_of_since_karpenter_would_prefer_it():
    _, report = planned(**with_pool(fallbackTypes=["g6.xlarge"]))
    assert [(one.path, "prefers g6.xlarge" in one.message) for one in report.warnings] == [
        ("gpuPools.p.fallbackTypes", True)
    ]


def name_of(stack=None, **keys):
    return karpenter_pool(planned(**with_pool(**keys), **(stack or {}))[0].pools["p"]).name


@pytest.mark.parametrize(
    ("keys", "needs_new_nodes"),
    [
        ({"nodes": {"max": 9}, "fallbackTypes": ["g6.4xlarge"], "capacity": "spot", "tags": {"a": "b"}}, False),
        ({"instance_type": "g6.4xlarge"}, True),
        ({"labels": {"a": "b"}}, True),
        ({"taints": ["a=b"]}, True),
        ({"diskGib": 300}, True),
        ({"fastStart": True}, True),
        ({"userData": "true"}, True),
        ({"securityGroupIds": ["sg-0123456789abcdef0"]}, True),
        ({"amiId": "ami-0123456789abcdef0"}, True),
        ({"stack": {"cluster": {"version": "1.35"}}}, True),
        ({"stack": {"kmsKey": KEY}}, True),
        (ZONE, True),
    ],
)
def test_only_an_edit_that_running_nodes_cannot_take_makes_another_node_pool(keys, needs_new_nodes):
    assert (name_of(**keys) != name_of()) == needs_new_nodes


def test_new_time_slices_make_another_node_pool_since_karpenter_relabels_no_node():
    two, four = (name_of(sharing={"mode": "time-slicing", "replicas": count}) for count in (2, 4))
    assert two != four


def test_a_pool_that_is_held_back_keeps_its_nodes_when_the_cluster_is_upgraded():
    before, after = (name_of({"cluster": {"version": version}}, version="1.35") for version in ("1.35", "1.36"))
    assert before == after


@pytest.mark.parametrize(
    ("keys", "is_installed"),
    [
        (with_pool(), True),  # for the system nodes
        (with_pool() | {"cluster": {"systemNodes": {"nodes": 2}}}, False),
        (with_pool() | {"cluster": {"existing": "theirs"}}, False),
        (with_pool() | {"cluster": {"existing": "theirs"}, "cpuPools": {"c": {"instanceType": "m7i.large"}}}, True),
        (one_pool(nodes=1) | {"cluster": {"systemNodes": {"nodes": 2}}}, True),  # as before there was a choice
    ],
)
def test_cluster_autoscaler_stays_where_a_managed_group_needs_it(keys, is_installed):
    assert ("cluster-autoscaler" in planned(**keys)[0].addons) == is_installed


def test_with_no_internet_karpenter_gets_its_endpoints_and_calls_nothing_else():
    plain, plan = (planned(**(NO_INTERNET | keys))[0] for keys in ({}, with_pool()))
    assert plan.network.endpoints.keys() - plain.network.endpoints.keys() == {"sqs", "ssm"}
    values = plan.addons["karpenter"].merged(plan.addons["karpenter"].values())
    assert values["settings"]["isolatedVPC"] is True
    assert values["controller"]["image"]["repository"].startswith(plan.spec.registry.images)


@pytest.mark.parametrize(("nodes", "replicas"), [(1, 1), (2, 2)])
def test_no_replica_is_left_without_a_system_node(nodes, replicas):
    plan, _ = planned(**with_pool(), cluster={"systemNodes": {"nodes": nodes, "instanceType": "m6i.xlarge"}})
    assert plan.addons["karpenter"].values()["replicas"] == replicas


@pytest.mark.parametrize("settings", [{"featureGates": {"nodeOverlay": False}}, {"preferencePolicy": "Respect"}])
def test_values_that_would_buy_too_many_nodes_are_warned_of(settings):
    _, report = planned(**with_pool(), helmValues={"karpenter": {"settings": settings}})
    (warning,) = report.warnings
    assert warning.path.startswith("helmValues.karpenter.settings")


def test_all_of_a_pools_nodes_may_need_addresses_in_one_zone():
    plan, _ = planned(**with_pool(nodes={"max": 30}))
    pool = plan.pools["p"]
    (share,) = address_need(pool.zones[0], [pool_nodes(pool)], plan.cluster.cni, []).shares
    assert (managed_group(pool), len(pool.zones) > 1, share.most_nodes) == (None, True, 30)


def test_a_reservation_with_a_fallback_costs_from_one_node_to_the_maximum():
    plan, _ = planned(**with_pool(capacity=[RESERVED, "spot"], nodes={"max": 4}, **ZONE))
    (item,) = (item for item in plan.cost.items if item.name == "Pool p")
    month = 0.9776 * 730
    assert (item.monthly_min, item.monthly_max) == pytest.approx((month, 4 * month), rel=0.001)


def test_the_largest_role_and_the_longest_queue_name_fit_their_limits():
    plan, _ = planned(**with_pool(capacity="spot"), cluster={"name": "c" * 100}, kmsKey=KEY)
    passing = passing_statement(f"arn:aws:iam::210987654321:role/{'r' * 64}", region="us-east-1")
    documents = [controller_statements(plan.needs), *[[passing]] * MAX_KARPENTER_POOLS]
    sizes = (len(json.dumps({"Version": "2012-10-17", "Statement": one}).replace(" ", "")) for one in documents)
    assert sum(sizes) <= 10_240
    assert len(queue_name("c" * 100)) <= 80


def test_a_node_pools_name_keeps_its_pools_name_whole():
    spec = GpuPoolSpec(instance_type="g6.xlarge", provisioner="karpenter")
    assert karpenter_pool(plan_pool("a--b", spec, Report())).name.rpartition("-")[0] == "a--b"
