"""`allowFrom` and `cluster.networkPolicy`, judged by Kubernetes's rules for a NetworkPolicy."""

import json
from ipaddress import ip_address, ip_network

import pytest

from eks_gpu.live.bench.load_pod import load_job
from eks_gpu.live.bench.tools import PERF_ANALYZER
from eks_gpu.plan.serving.callers import ingress_rules
from tests.support.findings import planned
from tests.support.https import TOKENS, exposed
from tests.support.mocks import declare_platform, named, the, waits_for
from tests.support.triton import plan

TEAMS = {"teams": {name: {"roles": [f"arn:aws:iam::111122223333:role/{name}"]} for name in ("search", "ads")}}
PROMETHEUS = {"app.kubernetes.io/name": "prometheus"}


def service(**keys):
    return {"s": {"pool": "p", "models": "s3://acme-models/s", **keys}}


def cni(switch):
    return {"addons": {"vpc-cni": {"configuration": {"enableNetworkPolicy": switch}}}}


def selects(selector, labels):
    listed = all(labels.get(one["key"]) in one["values"] for one in selector.get("matchExpressions", ()))
    return listed and selector.get("matchLabels", {}).items() <= labels.items()


def open_ports(rules, *, home="inference", namespace=None, labels=None, address="10.0.0.9"):
    """For a pod, or with no `namespace` for a host outside the cluster."""

    def admits(peer):
        if "ipBlock" in peer:
            return ip_address(address) in ip_network(peer["ipBlock"]["cidr"])
        where = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": home}})
        is_there = namespace and selects(where, {"kubernetes.io/metadata.name": namespace})
        return is_there and selects(peer.get("podSelector", {}), labels or {})

    ports = [rule.get("ports", [{"port": "all"}]) for rule in rules if any(map(admits, rule["from"]))]
    return {one["port"] for listed in ports for one in listed}


def rules_of(url=None, **keys):
    planned_service = plan(**keys)
    return ingress_rules(planned_service.spec, planned_service.launch, network=None, prometheus_url=url)


def switch_of(platform):
    return next(one for one in platform.cluster.addons if one.name == "vpc-cni").configuration.get(
        "enableNetworkPolicy"
    )


@pytest.fixture(scope="module")
def stack():
    return declare_platform(cluster=TEAMS, triton=service(allowFrom=["search"]))


def test_only_the_named_namespaces_prometheus_and_bench_get_in(stack):
    policy, deployment = the(stack, "NetworkPolicy", "triton-s"), the(stack, "Deployment", "triton-s")
    spec = policy.inputs["spec"]
    assert spec["policyTypes"] == ["Ingress"]
    assert spec["podSelector"] == deployment.inputs["spec"]["selector"]
    assert policy.urn in waits_for(stack, deployment)
    job = load_job("bench-1", {"metadata": {"namespace": "inference"}}, None, PERF_ANALYZER, "python")
    bench = job["spec"]["template"]["metadata"]["labels"]
    for namespace, labels, ports in [
        ("search", {}, {8000, 8001}),
        ("inference", bench, {8000, 8001}),
        ("monitoring", PROMETHEUS, {8002}),
        *((namespace, {}, set()) for namespace in ("ads", "inference", "monitoring", None)),
        *(("ads", labels, set()) for labels in (PROMETHEUS, bench)),
    ]:
        assert open_ports(spec["ingress"], namespace=namespace, labels=labels) == ports, (namespace, labels)


def test_allow_from_turns_enforcement_on_and_keeps_teams_from_alertmanager(stack):
    values = json.loads(the(stack, "Addon", "vpc-cni").inputs["configurationValues"])
    assert (values["enableNetworkPolicy"], "WARM_IP_TARGET" in values["env"]) == ("true", True)
    rules = the(stack, "NetworkPolicy", "alertmanager").inputs["spec"]["ingress"]
    assert open_ports(rules, home="monitoring", namespace="monitoring", labels=PROMETHEUS) == {"all"}
    assert open_ports(rules, home="monitoring", namespace="search", labels=PROMETHEUS) == set()


def test_a_stack_that_does_not_ask_gets_no_policy():
    stack = declare_platform(cluster=TEAMS, triton=service(apiKey="key"), secrets={"key": "k3y"})
    assert named(stack, "NetworkPolicy") == []
    assert "enableNetworkPolicy" not in the(stack, "Addon", "vpc-cni").inputs["configurationValues"]


def test_the_load_balancer_gets_in_from_each_of_its_subnets():
    stack = declare_platform(triton=service(allowFrom=[], expose="vpc"))
    rules = the(stack, "NetworkPolicy", "triton-s").inputs["spec"]["ingress"]
    for side, ports in (("private", {8000, 8001}), ("public", set())):
        addresses = [ip_network(subnet.inputs["cidrBlock"])[9] for subnet in named(stack, "Subnet", side)]
        assert addresses
        assert all(open_ports(rules, address=address) == ports for address in addresses)


def test_prometheus_scrapes_the_openai_port_from_wherever_it_runs():
    keys = {"allowFrom": [], "backend": "vllm", "api": "openai", "apiKey": "key"}
    for url, namespace in [
        ("http://main.metrics.svc:9090", "metrics"),
        ("http://Main.Metrics.svc:9090", "metrics"),
        ("https://prom.example.com", "monitoring"),
    ]:
        assert open_ports(rules_of(url, **keys), namespace=namespace, labels=PROMETHEUS) == {9000}


@pytest.mark.parametrize(
    ("keys", "switch", "codes"),
    [
        ({"cluster": {"networkPolicy": True}}, "true", []),
        ({"cluster": {"networkPolicy": False}}, None, []),
        ({"triton": service(allowFrom=[])}, "true", []),
        ({"triton": service(allowFrom=["serch", "billing"]), "cluster": TEAMS}, "true", ["unknown-namespace"]),
        ({"triton": service(allowFrom=[], expose="vpc")}, "true", ["callers-in-vpc"]),
        ({"triton": service(allowFrom=[], expose="vpc", apiKey="key")}, "true", []),
        ({"cluster": TEAMS | cni("true")}, "true", ["alertmanager-open"]),
    ],
)
def test_enforcement_follows_the_stack_file(keys, switch, codes):
    platform, report = planned(**keys, gpuPools={"p": {"instanceType": "g6.xlarge", "nodes": {"max": 2}}})
    assert (switch_of(platform), [one.code for one in report.findings]) == (switch, codes)


@pytest.mark.parametrize(
    ("cluster", "allow_from", "path"),
    [
        ({"networkPolicy": False}, ["search"], "triton.s.allowFrom"),
        (cni("false"), ["search"], "cluster.addons.vpc-cni.configuration.enableNetworkPolicy"),
        (cni("true") | {"networkPolicy": False}, None, "cluster.addons.vpc-cni.configuration.enableNetworkPolicy"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(cluster, allow_from, path):
    _, report = planned(cluster=cluster, triton=service(allowFrom=allow_from))
    assert [one.path for one in report.errors] == [path]


def test_a_service_with_jwt_is_not_told_to_add_a_key_which_would_be_refused():
    report = planned(network={"cidr": "10.0.0.0/19"}, triton={"s": exposed(jwt=TOKENS) | {"allowFrom": []}})[1]
    (warning,) = (one for one in report.findings if one.code == "callers-in-vpc")
    assert "in place of `jwt`" in warning.message
