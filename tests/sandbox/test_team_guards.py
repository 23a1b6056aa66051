"""What a team cannot do by accident, what its admin can allow, and what an upgrade leaves running."""

import pytest

from eks_gpu import GpuPoolSpec
from eks_gpu.live.kube.connection import connect_with
from eks_gpu.live.verify.teams import check_team
from eks_gpu.plan.pools.pool import planned_pools
from eks_gpu.spec.cluster import Allowance, TeamSpec
from eks_gpu_sandbox.helm import crds
from eks_gpu_sandbox.kube.api import Api, dig, reference
from tests.support.cluster import eventually
from tests.support.mocks import DEPLOYER
from tests.support.teams import claim, further_teams, made, monitor, moved, refusal, rules, service, workload

pytestmark = pytest.mark.sandbox

POOLS = {"small": GpuPoolSpec(instance_type="g6.xlarge", sharing={"mode": "mps", "replicas": 2})}
ON_GPU = {"nodeSelector": {"eks-gpu/pool": "small"}}
ONE_GPU = {"limits": {"nvidia.com/gpu": "1"}}
MODEST = {"limits": {"memory": "4Gi"}, "requests": {"cpu": "1", "memory": "1Gi"}}
OWN = {"namespace": "search"}
KINDS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "ScaledJob")
OF_OTHER_CHARTS = (
    ("elbv2.k8s.aws", "v1beta1", "TargetGroupBinding"),
    ("gateway.networking.k8s.io", "v1", "HTTPRoute"),
    ("keda.sh", "v1alpha1", "ScaledJob"),
)
BACKEND = {"defaultBackend": {"service": {"name": "mine", "port": {"number": 80}}}}
NLB = {"service.beta.kubernetes.io/aws-load-balancer-type": "nlb-ip"}

# By the allowance that lifts each.
REFUSED = {
    "publishing": [
        (service(type="LoadBalancer"), "open outside"),
        (service(type="NodePort"), "open outside"),
        (service(externalIPs=["192.0.2.1"]), "externalIPs"),
        (service(NLB), "a Service of any type"),
        (made("networking.k8s.io/v1", "Ingress", BACKEND), "outside the cluster"),
        (made("elbv2.k8s.aws/v1beta1", "TargetGroupBinding", {}), "outside the cluster"),
        (made("gateway.networking.k8s.io/v1", "HTTPRoute", {}), "outside the cluster"),
    ],
    "paging": [
        (rules({"alert": "Mine", "labels": {"severity": "critical"}}), "on-call"),
        (rules({"alert": "Mine", "labels": {"namespace": "inference"}}, labels=OWN), "on-call"),
        (rules({"alert": "GpuXidError", "labels": OWN}), "Choose another"),
    ],
    "any-metrics": [
        (rules({"record": "gpu_node:info"}), "recording rule"),
        (rules({"record": "up"}), "recording rule"),
        (monitor(spec={}), "sampleLimit"),
        (monitor("PodMonitor", spec={"sampleLimit": 0}), "sampleLimit"),
        (monitor(spec={"sampleLimit": 50_001}), "sampleLimit"),
        (monitor(interval="1s"), "interval"),
        (monitor(spec={"sampleLimit": 1, "namespaceSelector": {"any": True}}), "own namespace"),
        (monitor(spec={"sampleLimit": 1, "namespaceSelector": {"matchNames": ["inference"]}}), "own namespace"),
        (monitor(bearerTokenFile="/token"), "own files"),
        (monitor(tlsConfig={"caFile": "/ca"}), "own files"),
        (monitor("PodMonitor", honorLabels=True), "another namespace's"),
        (monitor(relabelings=[{"targetLabel": "__address__", "replacement": "other"}]), "another namespace's"),
        (monitor(metricRelabelings=[{"targetLabel": "namespace", "replacement": "other"}]), "another namespace's"),
        (monitor(relabelings=[{"action": "labeldrop", "regex": "pod|namespace"}]), "another namespace's"),
        (monitor(metricRelabelings=[{"action": "LabelKeep", "regex": "pod"}]), "another namespace's"),
    ],
    "system-nodes": [
        *((workload(kind), "limits.memory") for kind in KINDS),
        (workload("Deployment", {"limits": {"memory": "5Gi"}}), "limits.memory"),
        (workload("Pod", MODEST, initContainers=[{"name": "first", "image": "example:1"}]), "limits.memory"),
        (workload("Deployment", {"limits": {"memory": "1Gi", "cpu": "2"}}), "requests.cpu"),
    ],
}
ORDINARY = [
    service(),
    service(clusterIP="None"),
    rules({"alert": "Mine", "labels": OWN | {"severity": "critical"}}),
    rules({"alert": "Mine"}, {"record": "job:requests:rate5m"}, {"record": "gpu_app:use:ratio"}, labels=OWN),
    monitor(spec={"sampleLimit": 50_000, "namespaceSelector": {"matchNames": ["search"]}}, interval="15s"),
    monitor("PodMonitor", relabelings=[{"sourceLabels": ["__meta_kubernetes_namespace"], "targetLabel": "namespace"}]),
    monitor(metricRelabelings=[{"action": "labeldrop", "regex": "id"}, {"action": "drop", "regex": "go_.*"}]),
    claim("1Ti"),
    *(workload(kind, MODEST) for kind in KINDS),
    workload("Deployment", {"limits": {"nvidia.com/mig-1g.5gb": "1"}}, nodeSelector={"eks-gpu/pool": "llm"}),
]


def team(**keys):
    return TeamSpec.model_validate({"roles": [DEPLOYER], **keys})


@pytest.fixture(scope="module")
def api(deployed):
    api = Api(deployed.sandbox.kubeconfig)
    definitions = [crds.permissive(*kind) for kind in OF_OTHER_CHARTS]
    for definition in definitions:  # a group under k8s.io must have this
        definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    crds.install(api, definitions)
    yield api
    for definition in definitions:
        api.delete(definition)


@pytest.fixture(scope="module")
def others(api):
    teams = {allowance.value: team(allow=[allowance]) for allowance in Allowance}
    teams["limited"] = team(pools={"small": 2}, cpu=2, memory="8Gi", diskGib=100)
    with further_teams(api, teams, POOLS):
        for namespace in teams:
            eventually(lambda n=namespace: not refusal(api, moved(workload("Pod", MODEST), n)))
        eventually(lambda: all(refusal(api, moved(item, "limited")) for each in REFUSED.values() for item, _ in each))
        yield


@pytest.mark.usefixtures("others")
@pytest.mark.parametrize(
    ("allowance", "item", "says"),
    [pytest.param(key, item, says, id=f"{item['kind']}-{says}") for key in REFUSED for item, says in REFUSED[key]],
)
def test_it_is_refused_until_the_admin_allows_what_the_message_names(api, allowance, item, says):
    said = refusal(api, item)
    assert says in said
    assert f"`{allowance}`" in said
    assert [namespace for namespace in REFUSED if not refusal(api, moved(item, namespace))] == [allowance]


@pytest.mark.parametrize("item", ORDINARY, ids=lambda item: item["kind"])
def test_ordinary_work_is_admitted(api, item):
    assert refusal(api, item) == ""


def test_a_team_with_no_stated_limit_cannot_claim_16_tib(api):
    assert "exceeded quota" in refusal(api, claim("16Ti"))


@pytest.mark.usefixtures("others")
def test_cpu_memory_and_disk_are_limited_and_a_gpu_pod_gets_no_limit(api):
    def asking(**requests):
        return refusal(api, moved(workload("Pod", ONE_GPU | {"requests": requests}, **ON_GPU), "limited"))

    assert asking(cpu="2", memory="8Gi") == refusal(api, moved(claim("100Gi"), "limited")) == ""
    assert "limited: requests.cpu=2" in asking(cpu="2001m")
    assert "limited: requests.memory=8Gi" in asking(memory="8193Mi")
    assert "limited: requests.storage=100Gi" in refusal(api, moved(claim("101Gi"), "limited"))
    admitted = api.apply(moved(workload("Pod", ONE_GPU, **ON_GPU), "limited"), dry_run=True)
    assert admitted["spec"]["containers"][0]["resources"]["limits"] == ONE_GPU["limits"]


@pytest.mark.usefixtures("others")
def test_what_is_older_than_the_rules_runs_on_and_verify_names_it(deployed, api):
    def old(item, name="mine"):
        return item | {"metadata": item["metadata"] | {"namespace": "old", "name": name}}

    def on_gpu(name, mode):
        tolerations = [{"key": "eks-gpu/sharing", "value": mode}]
        item = old(workload("Deployment", ONE_GPU, tolerations=tolerations, **ON_GPU), name)
        return item | {"spec": item["spec"] | {"replicas": 0}}

    def running():
        return [pod for pod in api.find("v1", "Pod", "old") if dig(pod, "status.phase") == "Running"]

    web, public = old(workload("Deployment")), old(service(type="NodePort"))
    api.apply(reference("v1", "Namespace", "old"))
    for item in (web, public, old(claim("20Gi")), on_gpu("stranded", "time-slicing"), on_gpu("fitting", "mps")):
        api.apply(item)
    with further_teams(api, {"old": team(diskGib=10)}, {}, suffix="-old") as plans:
        eventually(lambda: refusal(api, old(web, "new")) and refusal(api, old(public, "new")))
        (first,) = eventually(running)
        api.delete(first, gracePeriodSeconds=0)
        eventually(lambda: [pod for pod in running() if pod["metadata"]["uid"] != first["metadata"]["uid"]])
        assert refusal(api, old(workload("Deployment", image="example:2"))) == ""
        assert "limits.memory" in refusal(api, old(workload("Deployment", {"requests": {"memory": "6Gi"}})))
        api.patch(public, {"metadata": {"annotations": {"note": "still here"}}})
        assert "open outside" in refusal(api, old(service(type="LoadBalancer")))
        assert "open outside" in refusal(api, old(service(NLB, type="NodePort")))
        eventually(lambda: "exceeded quota" in refusal(api, old(claim("1Gi"), "new")))

        client = connect_with(deployed.sandbox.kubeconfig, None)
        said = [result.message for result in check_team(client, plans["old"], planned_pools(POOLS))]

        beginnings = [
            "It holds 20Gi of requests.storage and may have 10Gi",
            "Deployment stranded does not tolerate eks-gpu/sharing=mps",
            "Service mine would be refused if it were new. A LoadBalancer",
            "Deployment mine would be refused if it were new. A pod",
        ]
        assert [text[: len(start)] for text, start in zip(said, beginnings, strict=True)] == beginnings
        assert api.current(public)["metadata"]["annotations"] == {"note": "still here"}
        api.delete(web)
