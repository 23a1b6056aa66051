"""Doctor, when `nodes` of a deployed service changes. The cluster is given as objects by their paths."""

import pytest

from eks_gpu.core.names import GENERATION_LABEL, POOL_LABEL
from eks_gpu.live.doctor.deployed import Deployed
from eks_gpu.live.doctor.group_edits import stalled_edits
from eks_gpu.live.results import Status, UnansweredError
from tests.live.doctor.test_existing_cluster import Api
from tests.support.findings import planned
from tests.support.groups import ACROSS, EFA_POOL


def stack(nodes, most):
    service = ACROSS | {"pool": "p", "models": "s3://acme/m", "namespace": "llm", "nodes": nodes}
    return planned(gpuPools={"p": EFA_POOL | {"nodes": {"max": most}}}, triton={"s": service})[0]


def grown_to(size):
    return Deployed({}, {"p": {"scalingConfig": {"desiredSize": size}}})


def running(nodes, selector):
    pod = {"spec": {"nodeSelector": selector, "containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]}}
    if nodes == 1:
        return Api({"/apis/apps/v1/namespaces/llm/deployments/s": {"spec": {"replicas": 1, "template": pod}}})
    spec = {"replicas": 1, "leaderWorkerTemplate": {"size": nodes, "workerTemplate": pod}}
    return Api({"/apis/leaderworkerset.x-k8s.io/v1/namespaces/llm/leaderworkersets/s-vllm-group": {"spec": spec}})


@pytest.mark.parametrize(
    ("old", "new", "most", "needed"),
    [
        (1, 2, 2, 3),
        (1, 2, 3, None),
        (2, 1, 2, 3),
        (2, 1, 3, None),
        (4, 2, 4, 6),  # a further group of two comes first
        (3, 2, 3, None),  # the old group goes first
        (2, 2, 2, None),
        (1, 1, 1, None),
    ],
)
def test_the_pool_must_hold_old_and_new_pods(old, new, most, needed):
    plan = stack(new, most)
    api = running(old, {POOL_LABEL: "p", GENERATION_LABEL: plan.pools["p"].identity.generation})

    found = stalled_edits(lambda: api, plan, grown_to(old))
    said = [(one.status, f"nodes.max to {needed} " in one.message) for one in found]
    assert said == ([(Status.FAILED, True)] if needed else [])


@pytest.mark.parametrize("selector", [{POOL_LABEL: "other"}, {POOL_LABEL: "p", GENERATION_LABEL: "earlier"}])
def test_pods_on_other_nodes_are_not_in_the_way(selector):
    assert list(stalled_edits(lambda: running(1, selector), stack(2, 2), grown_to(1))) == []


@pytest.mark.parametrize(("nodes", "most", "expected"), [(2, 2, [Status.UNKNOWN]), (2, 4, []), (1, 2, [])])
def test_a_cluster_out_of_reach_matters_only_to_a_group_on_a_full_pool(nodes, most, expected):
    def connect():
        raise UnansweredError("It does not answer.")

    assert [one.status for one in stalled_edits(connect, stack(nodes, most), grown_to(2))] == expected
