"""What doctor, verify and bench make of keys and NetworkPolicies, from the answers that EKS and a cluster give."""

from types import SimpleNamespace

import pytest

from eks_gpu.live.bench.keys import key_header
from eks_gpu.live.bench.runs import BenchError
from eks_gpu.live.doctor.network_policy import check_network_policy
from eks_gpu.live.kube import connection
from eks_gpu.live.kube.api import Kubernetes
from eks_gpu.live.results import UnansweredError
from eks_gpu.live.verify.access import check_access
from eks_gpu.plan.serving.callers import ingress_rules
from tests.support.findings import planned
from tests.support.https import CERTIFICATE, TOKENS, exposed

ON = '{"enableNetworkPolicy": "true"}'
CONTROLLER = {"configmaps/amazon-vpc-cni": {"data": {"enable-network-policy-controller": "true"}}}
CILIUM = {"v1/daemonsets": {"items": [{"metadata": {"name": "cilium"}}]}}
TAKEN_UP = {"policyendpoints": {"items": [{"spec": {"policyRef": {"name": "s"}}}]}}


class Cluster(Kubernetes):
    """Answers by the end of the path."""

    def __init__(self, objects, pods=()):
        self._objects = {"v1/daemonsets": {"items": []}, "pods": {"items": list(pods)}} | objects

    def get(self, path):
        for ending, found in self._objects.items():
            if path.partition("?")[0].endswith(ending):
                return found
        raise UnansweredError("Not there.", "404")


def agent(enforces):
    container = {"args": ["--enable-ipv6=false", f"--enable-network-policy={enforces}"]}
    return {"daemonsets/aws-node": {"spec": {"template": {"spec": {"containers": [{}, container]}}}}}


def platform(**keys):
    return planned(triton={"s": {"pool": "p", "models": "s3://acme-models/s", **keys}})[0]


def diagnosed(plan, values, *, is_ours):
    def call(*_, **__):
        if values is None:
            raise UnansweredError("No such add-on.", "ResourceNotFoundException")
        return {"addon": {"configurationValues": values}}

    aws = SimpleNamespace(call=call, region="us-east-1", settings=None)
    return [(one.status, one.message) for one in check_network_policy(aws, plan, cluster="c", is_ours=is_ours)]


def pod(secret, **keys):
    source = {"name": "TRITON_API_KEY", "valueFrom": {"secretKeyRef": {"name": secret}}}
    server = {"args": platform(**keys).services["s"].launch.args("s3://a/b"), "env": [source] if secret else []}
    metadata = {"name": f"pod-{secret}", "namespace": "inference"}
    return {"metadata": metadata, "spec": {"containers": [server]}, "status": {"phase": "Running"}}


def policy(*namespaces):
    service = platform(allowFrom=namespaces).services["s"]
    rules = ingress_rules(service.spec, service.launch, network=None, prometheus_url=None)
    return {"networkpolicies/s": {"spec": {"ingress": rules}}}


@pytest.mark.parametrize(
    ("values", "objects", "status"),
    [
        (ON, {}, "ok"),
        ("enableNetworkPolicy: 'true'", {}, "ok"),
        ("{}", {}, "failed"),
        (None, CONTROLLER | agent("true"), "ok"),
        (None, CONTROLLER | agent("false"), "failed"),
        (None, agent("true"), "failed"),
        ("", CILIUM, "ok"),
    ],
)
def test_doctor_finds_what_enforces_in_a_cluster_of_the_users(values, objects, status, monkeypatch):
    monkeypatch.setattr(connection, "connect_to_stack", lambda *_: Cluster(objects))
    assert [one[0] for one in diagnosed(platform(allowFrom=[]), values, is_ours=False)] == [status]
    assert diagnosed(platform(), values, is_ours=False) == []


def test_doctor_warns_when_it_cannot_ask_the_cluster(monkeypatch):
    def refuse(*_):
        raise UnansweredError("It is private.")

    monkeypatch.setattr(connection, "connect_to_stack", refuse)
    ((status, message),) = diagnosed(platform(allowFrom=[]), None, is_ours=False)
    assert (status, "It is private." in message) == ("warning", True)


def test_doctor_warns_before_our_own_cluster_changes_its_enforcement():
    restricted, unrestricted = platform(allowFrom=[]), platform()
    assert "turns enforcement on" in diagnosed(restricted, "{}", is_ours=True)[0][1]
    assert "turns enforcement off" in diagnosed(unrestricted, ON, is_ours=True)[0][1]
    assert diagnosed(restricted, ON, is_ours=True)[0][0] == "ok"
    assert diagnosed(unrestricted, "{}", is_ours=True) == []


def test_verify_finds_a_pod_that_takes_no_key_or_an_old_one():
    new = pod("new", apiKey="key")
    for others, status in [([], "ok"), ([pod("old", apiKey="key")], "warning"), ([pod(None)], "failed")]:
        assert [one.status for one in check_access(Cluster({}, [new, *others]), platform(apiKey="key"))] == [status]


def test_verify_finds_a_policy_that_is_missing_changed_or_not_enforced():
    plan, idle = platform(allowFrom=["search"]), {"policyendpoints": {"items": []}}
    for objects, status in [
        (policy("search") | TAKEN_UP, "ok"),
        (policy("search") | idle | CILIUM, "ok"),
        (policy("search"), "not checked"),
        (policy("search") | idle, "failed"),
        (policy("search", "ads") | TAKEN_UP, "failed"),
        (TAKEN_UP, "failed"),
    ]:
        statuses = {one.subject: one.status for one in check_access(Cluster(objects), plan)}
        assert statuses == {"s": status, "alertmanager": "failed"}


def test_bench_reads_the_key_from_the_pods_own_secret():
    cluster = Cluster({"inference/secrets/new": {"data": {"TRITON_API_KEY": "azN5"}}})
    assert key_header(cluster, pod("new", apiKey="key")) == {"Authorization": "Bearer k3y"}
    assert key_header(cluster, pod(None)) == {}
    with pytest.raises(BenchError, match="--key-env"):
        key_header(cluster, pod("gone", apiKey="key"))


@pytest.mark.parametrize(
    ("image", "status"),
    [
        ("public.ecr.aws/eks/aws-load-balancer-controller:v2.14.1", "failed"),
        ("mirror:5000/aws-load-balancer-controller:v2.9.0@sha256:00", "failed"),
        ("public.ecr.aws/eks/aws-load-balancer-controller:v2.15.0", "ok"),
        ("public.ecr.aws/eks/aws-load-balancer-controller:v3.0.0", "ok"),
        ("public.ecr.aws/eks/aws-load-balancer-controller@sha256:00", "warning"),
        ("acme/balancers:v3.0.0", "warning"),
    ],
)
def test_a_controller_of_the_users_must_know_jwt(image, status):
    """Its release notes bring the annotation with v2.15.0."""

    def verdicts(**keys):
        triton = {"s": exposed(hostedZoneId=None, certificate=CERTIFICATE, **keys)}
        plan = planned(cluster={"existing": "apps"}, install={"loadBalancerController": False}, triton=triton)[0]
        return [one.status for one in check_access(cluster, plan) if one.check == "tokens"]

    cluster = Cluster(
        {"v1/deployments": {"items": [{"spec": {"template": {"spec": {"containers": [{"image": image}]}}}}]}}
    )
    assert (verdicts(jwt=TOKENS), verdicts()) == ([status], [])
