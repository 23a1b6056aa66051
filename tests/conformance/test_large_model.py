"""The LeaderWorkerSet controller, KEDA and cluster-autoscaler run the example of a model across nodes.

Its pods only turn Ready; test_large_model_pods.py runs their commands. The tests share one stack, in order: they look
at it, edit it, and take it down.
"""

import json

import pytest

from eks_gpu_sandbox.kube.api import Api, ApiError, dig, has_condition, labels_of, reference
from tests.support.cluster import Cluster, eventually
from tests.support.deployment import Deployment
from tests.support.edit_chain import Chain
from tests.support.group_edits import GROUP_EDITS, GROUP_STEPS, SET

pytestmark = pytest.mark.conformance

NAMESPACE, NAME = "inference", "giant-vllm-group"
LEADER, WORKER = f"{NAME}-0", f"{NAME}-0-1"
CHANGES = {
    "gpuPools.fabric.nodes.max": 6,
    "storage.weights": {"type": "s3", "source": "s3://example-models/weights"},
    "triton.giant.replicas": {"min": 1, "max": 2},
    "triton.giant.allowFrom": ["search"],
    "triton.giant.expose": "vpc",
    "triton.giant.volumes": {"/weights": "weights"},
}


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("large-model").resolve(), "large-model")
    chain = Chain(deployment, GROUP_STEPS, "../../examples/platforms/Pulumi.large-model.yaml")
    deployment.edit(CHANGES)
    try:
        deployment.start()
        yield chain
    finally:
        deployment.stop()


@pytest.fixture
def large_model(chain):
    return chain.deployment


@pytest.fixture
def api(large_model):
    return Api(large_model.sandbox.kubeconfig)


def pods(api):
    found = api.find("v1", "Pod", NAMESPACE, labels="app.kubernetes.io/instance=giant")
    return {pod["metadata"]["name"]: pod for pod in found}


def ready(api):
    """Each pod's UID, by its name."""
    staying = (pod for pod in pods(api).values() if "deletionTimestamp" not in pod["metadata"])
    return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in staying if has_condition(pod, "Ready")}


def endpoints(api, service):
    slices = api.find("discovery.k8s.io/v1", "EndpointSlice", NAMESPACE, labels=f"kubernetes.io/service-name={service}")
    return {one["targetRef"]["name"] for part in slices for one in part.get("endpoints") or ()}


def evict(api, name):
    eviction = reference("policy/v1", "Eviction", name, NAMESPACE)
    api.request("POST", f"{api.path('v1', 'Pod', NAMESPACE, name)}/eviction", eviction)


def test_a_leader_and_its_worker_land_on_two_efa_nodes(api):
    group = pods(api)
    assert ready(api).keys() == {LEADER, WORKER}
    nodes = [api.get("v1", "Node", pod["spec"]["nodeName"]) for pod in group.values()]
    assert len({node["metadata"]["name"] for node in nodes}) == 2
    assert [labels_of(node)["eks-gpu/pool"] for node in nodes] == ["fabric"] * 2
    for rank, name in enumerate((LEADER, WORKER)):
        (container,) = group[name]["spec"]["containers"]
        wanted = {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "5Gi"}
        assert wanted.items() <= container["resources"]["limits"].items()
        variables = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert variables["LWS_WORKER_INDEX"] == str(rank)
        assert variables["LWS_LEADER_ADDRESS"] == f"{LEADER}.{NAME}.{NAMESPACE}"


def test_the_services_have_only_leaders_and_the_controllers_own_has_all(api):
    assert [endpoints(api, name) for name in ("giant", "giant-headless", "giant-vpc")] == [{LEADER}] * 3
    assert endpoints(api, NAME) == {LEADER, WORKER}


def test_verify_counts_groups_and_finds_both_policies(large_model):
    said = large_model.run("eks-gpu", "verify", large_model.stack, "--json", check=False).stdout
    results = {(one["check"], one["subject"]): one for one in json.loads(said)["results"]}
    assert "simulated" in results["triton", "giant"]["message"]  # said only of a service that is whole and ready
    assert "Every pod" in results["key", "giant"]["message"]
    assert all("is there" in results["policy", name]["message"] for name in ("giant", NAME))


def test_a_group_is_replaced_together(api):
    for victim in (WORKER, LEADER):
        before = ready(api)
        api.delete(pods(api)[victim])
        eventually(lambda before=before: len(set(ready(api).values()) - set(before.values())) == 2, 180)
        assert ready(api).keys() == {LEADER, WORKER}


def test_keda_adds_whole_groups_and_a_drain_takes_one_at_a_time(api):
    scaled = api.get("keda.sh/v1alpha1", "ScaledObject", "giant", NAMESPACE)
    pause = "autoscaling.keda.sh/paused-replicas"  # no server runs, so there is no load to follow
    api.patch(scaled, {"metadata": {"annotations": {pause: "2"}}})
    eventually(lambda: ready(api).keys() == {LEADER, WORKER, f"{NAME}-1", f"{NAME}-1-1"}, 400)
    eventually(lambda: endpoints(api, "giant") == {LEADER, f"{NAME}-1"})

    budget = api.get("policy/v1", "PodDisruptionBudget", "giant", NAMESPACE)
    eventually(
        lambda: [dig(api.current(budget), f"status.{n}") for n in ("expectedPods", "disruptionsAllowed")] == [4, 1]
    )
    evict(api, WORKER)
    with pytest.raises(ApiError, match="disruption budget"):
        evict(api, f"{NAME}-1-1")

    api.patch(scaled, {"metadata": {"annotations": {pause: "1"}}})
    eventually(lambda: pods(api).keys() == ready(api).keys() == {LEADER, WORKER}, 180)
    api.patch(scaled, {"metadata": {"annotations": {pause: None}}})
    scaler = reference("autoscaling/v2", "HorizontalPodAutoscaler", "keda-hpa-giant", NAMESPACE)
    eventually(lambda: has_condition(api.current(scaler) or {}, "AbleToScale"), 180)


def test_other_pods_start_while_the_controller_is_down(large_model, api):
    controller = api.get("apps/v1", "Deployment", "lws-controller-manager", "lws-system")
    api.patch(controller, {"spec": {"replicas": 0}}, "scale")
    try:
        eventually(lambda: not api.find("v1", "Pod", "lws-system"))
        pod = reference("v1", "Pod", "bystander", NAMESPACE) | {"spec": {"containers": [{"name": "a", "image": "b"}]}}
        with Cluster(large_model.sandbox) as cluster:
            assert cluster.add(pod)["metadata"]["uid"]
        pod["metadata"] |= {"name": "member", "labels": {"leaderworkerset.sigs.k8s.io/name": NAME}}
        with pytest.raises(ApiError, match="failed calling webhook"):
            api.apply(pod, dry_run=True)
    finally:
        api.patch(controller, {"spec": {"replicas": 1}}, "scale")
        eventually(lambda: dig(api.current(controller), "status.availableReplicas"), 180)


def taken(chain, name):
    """The one `pulumi up` of an edit that did what the table says."""
    _, outcome = chain.step_of(GROUP_EDITS[name])
    (run,) = outcome.runs
    assert run.code == 0, run.errors
    assert outcome.changes == outcome.expected(GROUP_EDITS[name])
    assert not outcome.rolls
    return run


def test_an_update_ends_only_when_every_pod_is_new(chain, api):
    before = ready(api)
    taken(chain, "group-rollout")
    after = ready(api)
    assert {after[LEADER], after[WORKER]}.isdisjoint(before.values())
    events = api.find("v1", "Event", NAMESPACE)
    assert any(f"deleting surge replica {NAME}-1" in event.get("message", "") for event in events)


def test_a_service_goes_to_one_node_and_back_with_no_gap(chain, api):
    run = taken(chain, "groups-off")
    assert run.when("end", "create", "Deployment triton-giant") < run.when("start", "delete", SET)
    assert len(pods(api)) == 1
    assert api.find("apps/v1", "StatefulSet", NAMESPACE) == []

    run = taken(chain, "groups-on")
    assert run.when("end", "create", SET) < run.when("start", "delete", "Deployment triton-giant")
    assert ready(api).keys() == {LEADER, WORKER}
    assert endpoints(api, "giant") == {LEADER}


def test_a_refresh_finds_nothing_that_the_controller_changed(large_model):
    changes = large_model.preview("--refresh")
    assert [name for names in changes.values() for kind, name in names if "LeaderWorkerSet" in kind] == []


def test_a_destroy_leaves_nothing_stuck(chain):
    run = chain.pulumi("destroy", "--skip-preview")
    assert run.code == 0, run.errors
    assert run.when("end", "delete", SET) < run.when("start", "delete", "Release lws")
    assert chain.resources() == set()
