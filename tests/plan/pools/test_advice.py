import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from eks_gpu.hardware import catalog
from eks_gpu.plan.pools.advice import Isolation, Need, closest, even_splits, one_gpu_each, suggest
from eks_gpu.stackfile.project import find_stack
from eks_gpu.stackfile.review import review_stack

ALLOWED = {
    "none": {"whole", "mig", "mps", "time-slicing"},
    "memory": {"whole", "mig", "mps"},
    "fault": {"whole", "mig"},
}
needs = st.builds(
    Need,
    gpu_memory_gib=st.one_of(st.floats(0.01, 12), st.floats(12, 280), st.sampled_from([5, 10.5, 14, 21.5, 9.25])),
    replicas=st.one_of(st.integers(1, 40), st.integers(40, 3000)),
    isolation=st.sampled_from(Isolation),
    region=st.sampled_from(["us-east-1", "us-west-2", "eu-west-1", "ap-northeast-1", "sa-east-1"]),
)


def checked(folder, need, suggestion):
    service = {
        "pool": "p",
        "models": "s3://acme-models/repo",
        "replicas": need.replicas,
        "gpuMemoryGib": need.gpu_memory_gib,
        "gpus": suggestion.gpus,
    }
    config = {
        "aws:region": need.region,
        "eks-gpu:environment": "dev",
        "eks-gpu:gpuPools": {"p": suggestion.pool},
        "eks-gpu:triton": {"s": service},
    }
    file = folder / "Pulumi.advice.yaml"
    file.write_text(yaml.safe_dump({"config": config}))
    return review_stack(find_stack(str(file)))


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(need=needs)
def test_every_suggestion_passes_check_holds_the_replicas_and_isolates_them(tmp_path_factory, need):
    folder, suggestions = tmp_path_factory.mktemp("advice"), suggest(need)
    assert suggestions or closest(need)
    assert [each.monthly_usd for each in suggestions] == sorted(each.monthly_usd for each in suggestions)
    for suggestion in suggestions:
        review = checked(folder, need, suggestion)
        assert not review.errors, suggestion.pool
        unwanted = {"not-in-region", "more-slots-than-pods", "slot-too-small", "little-memory", "tight-packing"}
        unwanted.add("update-has-gap")
        assert not unwanted & {finding.code for finding in review.findings}, suggestion.pool

        pool = review.plan.pools["p"]
        (slot,) = pool.sharing.slots
        assert slot.per_node * (pool.max_nodes - 1) < max(2, need.replicas) <= slot.per_node * pool.max_nodes
        assert slot.memory_gib >= need.gpu_memory_gib + 0.5 - 1e-9
        assert pool.sharing.mode in ALLOWED[need.isolation]
        assert pool.sharing.mode != "mig" or pool.sharing.replicas == 1
        running = review.plan.cost.items[0].monthly_max * suggestion.nodes / pool.max_nodes
        assert suggestion.monthly_usd == pytest.approx(running, abs=0.01)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(need=needs)
def test_asking_for_less_isolation_never_costs_more(need):
    def cheapest(isolation):
        found = suggest(Need(need.gpu_memory_gib, need.replicas, isolation, need.region))
        return found[0].monthly_usd if found else math.inf

    assert cheapest(Isolation.NONE) <= cheapest(Isolation.MEMORY) <= cheapest(Isolation.FAULT)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(gib=st.floats(15, 2000), replicas=st.integers(1, 12))
def test_a_replica_over_several_gpus_passes_check_too(tmp_path_factory, gib, replicas):
    need, folder = Need(gib, replicas, splits=even_splits(gib)), tmp_path_factory.mktemp("advice")
    spanning = [each for each in suggest(need) if each.gpus > 1]
    assert spanning
    for suggestion in spanning:
        assert not checked(folder, need, suggestion).errors
        assert suggestion.gpus // 2 * (suggestion.type.gpu.usable_gib - 0.5) < gib


def test_mps_comes_before_time_slicing_at_the_same_cost():
    # Eight replicas of 2.5 GiB fill an L4's 22, and their 4 vCPUs are more than a g6.xlarge has to spare.
    first, second, *_ = suggest(Need(2, 16))
    assert first.pool == {
        "instanceType": "g6.2xlarge",
        "nodes": {"min": 0, "max": 2},
        "sharing": {"mode": "mps", "replicas": 8},
    }
    assert (second.type, second.mode) == (first.type, "time-slicing")
    assert first.monthly_usd == second.monthly_usd == pytest.approx(2 * 0.9776 * 730, abs=0.01)
    assert (first.compute_share, second.compute_share) == (0.12, 0.125)


def test_usable_memory_and_the_process_overhead_count_and_not_the_advertised_size():
    assert "T4" in {each.type.gpu.name for each in suggest(Need(14, 1))}
    assert "T4" not in {each.type.gpu.name for each in suggest(Need(14.2, 1))}


@pytest.mark.parametrize("host", [{"cpu_millis": 6000}, {"memory_mib": 40 * 1024}])
def test_a_replicas_cpu_and_memory_limit_how_many_share_a_node(host):
    need = Need(0.1, 30, **host)
    for each in suggest(need):
        pods = each.per_gpu * each.type.gpu_count
        assert pods * need.cpu_millis < each.type.vcpus * 1000
        assert pods * need.memory_mib < each.type.memory_mib


def test_the_pod_limit_caps_replicas_that_need_almost_nothing_else():
    (on_t4, *_) = (each for each in suggest(Need(0.01, 28, cpu_millis=1, memory_mib=1)) if each.type.gpu.name == "T4")
    assert (on_t4.type.name, on_t4.nodes) == ("g4dn.xlarge", 2)  # 28 fit its GPU, and 17 its pod limit


def test_one_replica_shares_nothing():
    assert {each.mode for each in suggest(Need(1, 1))} == {"whole"}


def test_the_comparison_with_whole_gpus_is_not_inflated_by_the_limit_on_a_pools_size():
    whole = one_gpu_each(Need(30, 900))
    assert (whole.type.name, whole.nodes) == ("g6e.xlarge", 900)


def test_types_without_a_price_or_a_current_cuda_are_never_suggested():
    suggested = {
        each.type.family for region in catalog.regions_covered() for each in suggest(Need(20, 8, region=region))
    }
    assert "g6" in suggested
    assert not suggested & {"p3dn", "p5e", "p7-rubin", "g6f", "gr6f"}


@pytest.mark.parametrize(
    ("need", "says"),
    [
        (Need(400, 3), ["B300", "265.5 GiB"]),
        (Need(1e308, 1, splits=even_splits(1e308)), ["across 8 GPUs", "several nodes"]),
        (Need(1, 1, region="ca-west-1"), ["no GPU type", "In ca-central-1"]),
        (Need(200, 1, region="eu-west-1"), ["No GPU in eu-west-1", "p6-b300.48xlarge would do"]),
        (Need(200, 10**6), ["3,600 replicas", "several pools"]),
        (Need(1, 1, cpu_millis=500_000), ["500 vCPUs", "48xlarge"]),
    ],
)
def test_when_nothing_fits_the_closest_is_named(need, says):
    assert suggest(need) == []
    text = " ".join(closest(need))
    assert [words for words in says if words not in text] == []
