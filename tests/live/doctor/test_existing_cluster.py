"""What doctor makes of a cluster that is someone else's."""

import base64
import gzip
import json
from types import SimpleNamespace

import pytest

from eks_gpu.live.doctor.existing.clashes import check_clashes
from eks_gpu.live.doctor.existing.cluster import check_endpoint
from eks_gpu.live.doctor.existing.gaps import check_gaps
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.security_groups import check_security_groups
from eks_gpu.live.results import Status
from eks_gpu.plan.pools.managed_group import managed_group
from tests.support.findings import one_pool, planned

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GPU_TAINT = [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]  # as NVIDIA's manifest has it
ANY_TAINT = [{"operator": "Exists"}]
MPS = one_pool(nodes={"min": 0, "max": 2}, sharing={"mode": "mps", "replicas": 4})
SERVICE = {"triton": {"t": {"pool": "p", "models": "s3://models/t"}}}


class Api:
    """Answers by path. A list that is not given is empty."""

    def __init__(self, objects):
        self._objects = objects

    def get(self, path):
        return {"items": self._objects.get(path.partition("?")[0], [])}

    def find(self, path):
        return self._objects.get(path)


def workload(image, *args, namespace="kube-system", tag="v1", env=(), **pod):
    spec = {"containers": [{"image": f"mirror.example.com/x/{image}:{tag}", "args": args, "env": env}], **pod}
    return {"metadata": {"name": image, "namespace": namespace}, "spec": {"template": {"spec": spec}}}


def complaints(check, *, deployments=(), daemons=(), objects=None, has_begun=False, **keys):
    plan, _ = planned(cluster={"existing": "shared", "name": "ours"}, **keys)
    cni = workload("amazon-k8s-cni", tolerations=ANY_TAINT)
    usual = {"/apis/apps/v1/deployments": deployments, "/apis/apps/v1/daemonsets": [cni, *daemons]}
    usual["/apis/storage.k8s.io/v1/csidrivers/ebs.csi.aws.com"] = {"spec": {}}
    there = Inhabitants(Api(usual | (objects or {})), has_begun=has_begun)
    groups = [managed_group(pool) for pool in plan.all_pools.values()]
    results = check(there, plan, groups, owner="ours") if check is check_gaps else check(there, plan)
    return {one.subject: " ".join([one.message, *one.commands]) for one in results if one.status is not Status.OK}


def test_a_second_autoscaler_clashes_until_ours_is_turned_off():
    theirs = [workload("cluster-autoscaler")]

    assert "install: {autoscaler: false}" in complaints(check_clashes, deployments=theirs)["cluster-autoscaler"]
    assert complaints(check_clashes, deployments=theirs, install={"autoscaler": False}) == {}


@pytest.mark.parametrize(("values", "clashes"), [({"eksGpuValuesDigest": "1"}, False), ({}, True)])
def test_a_release_of_our_name_is_ours_only_if_we_made_it(values, clashes):
    record = base64.b64encode(base64.b64encode(gzip.compress(json.dumps({"config": values}).encode())))
    objects = {"/api/v1/namespaces/gpu-operator/secrets": [{"data": {"release": record}}]}
    running = [workload("gpu-operator", namespace="gpu-operator")]

    assert (
        "gpu-operator" in complaints(check_clashes, deployments=running, objects=objects, has_begun=True)
    ) is clashes


@pytest.mark.parametrize(
    ("pod", "pool", "clashes"),
    [
        ({"tolerations": GPU_TAINT}, one_pool(), True),
        ({"tolerations": GPU_TAINT}, MPS, False),  # a shared pool has a second taint
        ({"tolerations": ANY_TAINT}, MPS, True),
        ({"tolerations": ANY_TAINT, "nodeSelector": {"team": "theirs"}}, MPS, False),
    ],
)
def test_a_device_plugin_clashes_only_if_it_would_reach_our_nodes(pod, pool, clashes):
    found = complaints(check_clashes, daemons=[workload("k8s-device-plugin", **pod)], **pool)

    assert ("device plugin" in found) is clashes


def test_namespaces_crds_and_gpu_nodes_that_are_not_ours_clash():
    objects = {
        "/api/v1/namespaces": [{"metadata": {"name": "inference"}}],
        "/api/v1/nodes": [{"metadata": {"name": "theirs"}, "status": {"capacity": {"nvidia.com/gpu": "1"}}}],
        f"{CRDS}/nodefeatures.nfd.k8s-sigs.io": {"metadata": {}},
    }

    assert complaints(check_clashes, objects=objects, **SERVICE).keys() == {"namespace inference", "CRDs", "GPU nodes"}


@pytest.mark.parametrize(
    ("flags", "tags", "advice"),
    [
        (
            ["--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/shared"],
            {},
            None,
        ),
        (["--node-group-auto-discovery", "asg:tag=eks:cluster-name=shared,scale=yes"], {}, "the tags scale=yes."),
        (["--node-group-auto-discovery", "asg:tag=eks:cluster-name=shared,scale=yes"], {"scale": "yes"}, None),
        (["--nodes=1:5:their-group"], {}, "asg:tag=eks-gpu/stack=ours"),
    ],
)
def test_the_users_autoscaler_must_search_for_tags_that_our_groups_have(flags, tags, advice):
    theirs = [workload("cluster-autoscaler", *flags)]

    found = complaints(check_gaps, deployments=theirs, install={"autoscaler": False}, tags=tags, **MPS)

    assert advice in found["pool p"] if advice else found == {}


def test_what_is_turned_off_must_be_there():
    install = dict.fromkeys(("autoscaler", "monitoring", "keda", "gpuOperator"), False)
    triton = {"t": SERVICE["triton"]["t"] | {"replicas": {"min": 1, "max": 2}}}

    found = complaints(check_gaps, install=install, monitoring={"prometheusUrl": "http://a.b"}, triton=triton, **MPS)

    assert found.keys() == {"cluster-autoscaler", "kube-prometheus-stack", "keda", "pool p"}
    assert "scaledobjects.keda.sh" in found["keda"]


def with_prometheus(labels, allowlist="nodes=[*],deployments=[*]", **changes):
    """It selects as kube-prometheus-stack does by default."""
    spec = {f"{kind}Selector": {"matchLabels": {"release": "kps"}} for kind in ("rule", "serviceMonitor")}
    spec |= {"ruleNamespaceSelector": {}, "serviceMonitorNamespaceSelector": {}} | changes
    objects = {
        f"{CRDS}/{kinds}.monitoring.coreos.com": {"spec": {}}
        for kinds in ("prometheusrules", "servicemonitors", "podmonitors")
    }
    objects["/apis/monitoring.coreos.com/v1/prometheuses"] = {
        "items": [{"metadata": {"name": "p", "namespace": "o11y"}, "spec": spec}]
    }
    running = [
        workload("prometheus-operator"),
        workload("kube-state-metrics", f"--metric-labels-allowlist={allowlist}"),
    ]
    keys = {"install": {"monitoring": False}, "monitoring": {"labels": labels}, **SERVICE}
    return complaints(check_gaps, deployments=running, objects=objects, **keys)


def test_doctor_names_the_labels_that_the_users_prometheus_selects():
    assert 'monitoring.labels: {"release": "kps"}' in with_prometheus({})["monitoring.labels"]
    assert with_prometheus({"release": "kps"}) == {}


def test_a_prometheus_that_watches_only_its_own_namespace_would_miss_our_rules():
    found = with_prometheus({"release": "kps"}, ruleNamespaceSelector=None)

    assert "add eks-gpu-monitoring to its `ruleNamespaceSelector`" in found["monitoring.labels"]


def test_kube_state_metrics_must_export_the_pools_label():
    assert "nodes=[eks-gpu/pool," in with_prometheus({"release": "kps"}, allowlist="pods=[*]")["kube-state-metrics"]


def test_the_users_gpu_operator_is_given_the_file_that_a_shared_pool_asks_for():
    policy = {"spec": {"devicePlugin": {"config": {"name": "sharing"}}}}
    objects = {"/apis/nvidia.com/v1/clusterpolicies/cluster-policy": policy}
    keys = {"deployments": [workload("gpu-operator", namespace="nvidia")], "install": {"gpuOperator": False}, **MPS}

    assert "kubectl -n nvidia patch configmap sharing" in complaints(check_gaps, objects=objects, **keys)["pool p"]
    objects["/api/v1/namespaces/nvidia/configmaps/sharing"] = {"data": {"mps-4": "{}"}}
    assert complaints(check_gaps, objects=objects, **keys) == {}


def test_the_owners_node_daemons_must_tolerate_cpu_pools_too():
    keys = {**one_pool(), "cpuPools": {"db": {"instanceType": "m6i.large"}}}

    found = complaints(check_gaps, daemons=[workload("kube-proxy", tolerations=GPU_TAINT)], **keys)

    assert "the taints of db." in found["node networking"]


def mounting(**more):
    triton = {"t": SERVICE["triton"]["t"] | {"volumes": {"/data": "files"}}}
    return {**one_pool(), "triton": triton, "storage": {"files": {"type": "efs", **more}}}


def test_the_owners_storage_driver_must_reach_the_pools_that_mount():
    keys = mounting(installDriver=False)

    assert "No DaemonSet" in complaints(check_gaps, **keys)["storage files"]
    assert "the taints of p," in complaints(check_gaps, daemons=[workload("efs-csi-node")], **keys)["storage files"]
    assert complaints(check_gaps, daemons=[workload("efs-csi-node", tolerations=ANY_TAINT)], **keys) == {}


def test_a_storage_driver_from_helm_clashes_with_our_add_on():
    driver = workload("efs-csi-node")
    assert complaints(check_clashes, daemons=[driver], **mounting()) == {}

    driver["metadata"]["annotations"] = {"meta.helm.sh/release-name": "efs"}

    assert "installDriver: false" in complaints(check_clashes, daemons=[driver], **mounting())["aws-efs-csi-driver"]
    assert complaints(check_clashes, daemons=[driver], **mounting(installDriver=False)) == {}


def test_monitoring_crds_are_noticed_without_their_operator():
    objects = {f"{CRDS}/servicemonitors.monitoring.coreos.com": {"metadata": {}}}

    assert complaints(check_clashes, objects=objects).keys() == {"monitoring CRDs"}
    assert complaints(check_clashes, objects=objects, install={"monitoring": False}) == {}


@pytest.mark.parametrize(
    ("tag", "flags", "subjects"),
    [
        ("v2.14.1", [], {"triton.t.expose.jwt"}),
        ("latest", [], {"triton.t.expose.jwt"}),
        ("v2.15.0", [], set()),
        ("v3.0.0", ["--watch-namespace=inference"], set()),
        ("v3.0.0", ["--watch-namespace=shop"], {"namespaces"}),
    ],
)
def test_the_owners_controller_must_see_our_services_and_check_their_tokens(tag, flags, subjects):
    jwt = {"issuer": "https://a.example.com/", "jwksUrl": "https://a.example.com/keys", "audience": "t"}
    expose = {"hostname": "t.example.com", "hostedZoneId": "Z0123456789ABCDEFGHIJ", "jwt": jwt}
    keys = {"install": {"loadBalancerController": False}, "triton": {"t": SERVICE["triton"]["t"] | {"expose": expose}}}
    theirs = [workload("aws-load-balancer-controller", *flags, tag=tag)]

    assert complaints(check_gaps, deployments=theirs, **one_pool(), **keys).keys() == subjects


@pytest.mark.parametrize(("watched", "subjects"), [("", set()), ("shop,inference", set()), ("shop", {"namespaces"})])
def test_the_owners_keda_must_watch_the_services(watched, subjects):
    keys = {"install": {"keda": False}, "triton": {"t": SERVICE["triton"]["t"] | {"replicas": {"min": 1, "max": 2}}}}
    theirs = [workload("keda", env=[{"name": "WATCH_NAMESPACE", "value": watched}])]
    objects = {f"{CRDS}/scaledobjects.keda.sh": {"spec": {}}}

    assert complaints(check_gaps, deployments=theirs, objects=objects, **MPS, **keys).keys() == subjects


@pytest.mark.parametrize(
    ("is_private", "has_internet", "statuses"), [(False, False, [Status.FAILED]), (False, True, []), (True, False, [])]
)
def test_nodes_with_no_internet_need_a_private_endpoint(is_private, has_internet, statuses):
    described = {
        "resourcesVpcConfig": {"endpointPrivateAccess": is_private, "publicAccessCidrs": ["0.0.0.0/0"]},
        "accessConfig": {"authenticationMode": "API"},
    }

    assert [one.status for one in check_endpoint(described, has_internet=has_internet)] == statuses


def test_a_pool_behind_a_balancer_is_kept_from_a_second_group_with_the_clusters_tag():
    theirs = {"GroupId": "sg-0123456789abcdef0", "Tags": [{"Key": "kubernetes.io/cluster/shared", "Value": "owned"}]}
    answers = {"Reservations": [{"Instances": [{"SecurityGroups": [theirs]}]}], "SecurityGroups": [theirs]}
    aws = SimpleNamespace(items=lambda service, operation, key, **parameters: answers[key])

    def results(groups, **more):
        triton = {"t": SERVICE["triton"]["t"] | more}
        plan, _ = planned(cluster={"existing": "shared"}, triton=triton, **one_pool(securityGroupIds=groups))
        return list(check_security_groups(aws, SimpleNamespace(security_group_id="sg-cluster"), plan, "ours"))

    assert "`securityGroupIds`" in results([])[0].message
    assert results([theirs["GroupId"]]) == []
    assert "admit sg-cluster" in results([], expose="vpc")[0].message
    assert [one.status for one in results([theirs["GroupId"]], expose="vpc")] == [Status.FAILED]


def test_a_cluster_that_is_not_there_ends_the_examination(doctor):
    results = doctor("eks-gpu:cluster: {existing: nowhere}")

    assert [one["subject"] for one in results if one["status"] == "failed"] == ["nowhere"]
