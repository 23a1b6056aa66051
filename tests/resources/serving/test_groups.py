"""The resources of a service with `nodes`, and what the policy pack and the alert make of them."""

import copy
import json

import pytest

from tests.support.groups import ACROSS, EFA_POOL
from tests.support.mocks import declare_platform, named, the, waits_for
from tests.support.policy_cases import findings, k8s

POOLS = {"p": EFA_POOL | {"nodes": {"max": 6}}}
SERVICE = ACROSS | {"pool": "p", "models": "s3://acme/m", "replicas": {"max": 2}, "apiKey": "key", "expose": "vpc"}
ROLES = ("leaderTemplate", "workerTemplate")


@pytest.fixture(scope="module")
def declared():
    service = SERVICE | {"secretEnv": {"HF_TOKEN": "token"}}
    return declare_platform(gpuPools=POOLS, triton={"chat": service}, secrets={"key": "k", "token": "t"})


@pytest.fixture(scope="module")
def templates(declared):
    return [the(declared, "LeaderWorkerSet").inputs["spec"]["leaderWorkerTemplate"][role] for role in ROLES]


def selected(selector, templates):
    """Whether it takes the leader, and the worker."""
    return [
        selector.get("matchLabels", {}).items() <= labels.items()
        and all(labels[one["key"]] in one["values"] for one in selector.get("matchExpressions", ()))
        for labels in (template["metadata"]["labels"] for template in templates)
    ]


def test_every_pod_has_the_nodes_efa_and_checks_it_first(templates):
    for template in templates:
        check, (server,) = template["spec"]["initContainers"][0], template["spec"]["containers"]
        wanted = {"nvidia.com/gpu": "8", "vpc.amazonaws.com/efa": "32", "hugepages-2Mi": "5Gi"}
        assert wanted.items() <= server["resources"]["limits"].items()
        assert (check["name"], check["resources"], check["env"]) == ("check-efa", server["resources"], server["env"])
        assert {"name": "NCCL_NET", "value": "Libfabric"} in server["env"]
        assert template["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


def test_a_worker_has_the_token_for_its_download_but_no_key_and_no_port(templates):
    leader, worker = (template["spec"]["containers"][0] for template in templates)
    names = [{variable["name"] for variable in container["env"]} for container in (leader, worker)]
    assert names[0] - names[1] == {"TRITON_API_KEY"}
    assert "HF_TOKEN" in names[1]
    assert "ports" not in worker
    assert worker["readinessProbe"]["exec"]


def test_services_take_leaders_and_the_budget_takes_all(declared, templates):
    selectors = [{"matchLabels": one.inputs["spec"]["selector"]} for one in named(declared, "Service", "chat")]
    assert [selected(selector, templates) for selector in selectors] == [[True, False]] * 3
    budget = the(declared, "PodDisruptionBudget", "chat").inputs["spec"]
    assert (selected(budget["selector"], templates), budget["maxUnavailable"]) == ([True, True], 1)


def test_others_reach_only_the_leaders_own_ports(declared, templates):
    callers, members = sorted(named(declared, "NetworkPolicy", "chat"), key=lambda policy: policy.name)
    assert selected(callers.inputs["spec"]["podSelector"], templates) == [True, False]
    assert callers.inputs["spec"]["ingress"] == [
        {"ports": [{"protocol": "TCP", "port": n} for n in (8000, 8001, 8002)]}
    ]
    both = members.inputs["spec"]["podSelector"]
    assert selected(both, templates) == [True, True]
    assert members.inputs["spec"]["ingress"] == [{"from": [{"podSelector": both}]}]
    assert callers.urn in waits_for(declared, members)
    assert members.urn in waits_for(declared, the(declared, "LeaderWorkerSet"))


def test_keda_owns_the_count_of_groups(declared):
    group, scaled = the(declared, "LeaderWorkerSet"), the(declared, "ScaledObject")
    identity = {key: group.inputs[key] for key in ("apiVersion", "kind")} | {"name": group.inputs["metadata"]["name"]}
    assert scaled.inputs["spec"]["scaleTargetRef"] == identity
    assert "replicas" not in group.inputs["spec"]
    assert named(declared, "Deployment") == []


@pytest.mark.parametrize("role", ROLES)
def test_the_policy_pack_sees_both_templates(declared, role):
    inputs = copy.deepcopy(the(declared, "LeaderWorkerSet").inputs)

    def found():
        return findings("no-privileged-workloads", k8s(inputs["apiVersion"], inputs["kind"], spec=inputs["spec"]))

    assert found() == []
    inputs["spec"]["leaderWorkerTemplate"][role]["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    assert len(found()) == 1


def test_only_a_stack_with_groups_has_their_alert_and_their_series(declared):
    plain = declare_platform(gpuPools=POOLS, triton={"chat": {"pool": "p", "models": "s3://acme/m"}})
    for stack, has_groups in ((declared, True), (plain, False)):
        shown = [the(stack, "PrometheusRule").inputs, the(stack, "ConfigMap", "dashboard-triton").inputs]
        assert ["kube_statefulset_replicas" in json.dumps(part) for part in shown] == [has_groups] * 2
        assert bool(named(stack, "Release", "lws")) == has_groups
