"""The whole platform under mocks: what is tagged, what waits for what, and what goes first on destroy."""

import json

import pytest
import yaml

from eks_gpu import GpuPlatform
from eks_gpu.plan.merging import merge_values
from eks_gpu.resources.addons.helm_release import DIGEST_KEY
from tests.support.mocks import ROOT, account, declare, declare_platform, named, platform_spec, the, waits_for
from tests.support.stacks import CHARTS, SHIPPED, shipped

BOUNDARY = "arn:aws:iam::210987654321:policy/boundary"
CANARY = "canary-6f1d0c"
RELEASE = "kubernetes:helm.sh/v3:Release"


@pytest.fixture(scope="module")
def full():
    """Every optional part at once."""
    return declare_platform(
        secrets={"hfToken": CANARY, "slackUrl": CANARY},
        gpuPools={
            "embed": {"instanceType": "g6.2xlarge", "nodes": {"max": 4}, "sharing": {"mode": "mps", "replicas": 4}},
            "llm": {"instanceType": "p5.4xlarge", "sharing": {"mode": "mig", "profiles": {"1g.10gb": 7}}},
            "train": {"instanceType": "p5.48xlarge", "fabric": "efa", "nodes": {"max": 2}},
            "elastic": {"instanceType": "g6.xlarge", "provisioner": "karpenter"},
        },
        triton={
            "embedder": {
                "pool": "embed",
                "models": "models/example",
                "replicas": {"min": 1, "max": 4},
                "expose": "vpc",
            },
            "reranker": {"pool": "llm", "models": "s3://acme/reranker", "secretEnv": {"HF_TOKEN": "hfToken"}},
            "across": {"pool": "train", "models": "s3://acme/across", "backend": "vllm", "gpus": 8, "nodes": 2},
        },
        cluster={"teams": {"search": {"roles": ["arn:aws:iam::210987654321:role/search"], "pools": {"llm": 2}}}},
        monitoring={"gpuProcesses": True, "alerts": {"slack": "slackUrl"}},
        install={"kserve": True, "training": True},
        tags={"team": "platform"},
        permissionsBoundary=BOUNDARY,
    )


def releases(declared):
    return {release.inputs["name"]: release for release in declared.of_type(RELEASE)}


def in_cluster(declared):
    return [resource for resource in declared.resources if resource.type.startswith("kubernetes:")]


def gpu_groups(declared):
    return [group for group in named(declared, "NodeGroup") if "NVIDIA" in group.inputs["amiType"]]


def test_every_chart_is_installed_only_when_needed(full):
    assert releases(full).keys() == CHARTS.keys()
    assert releases(declare_platform()).keys() == {"gpu-operator", "kube-prometheus-stack", "cluster-autoscaler"}


def test_every_aws_resource_that_takes_tags_has_them(full):
    takes_none = {
        *("Route", "RouteTableAssociation", "RolePolicy", "RolePolicyAttachment", "AccessPolicyAssociation", "Tag"),
        *("BucketPublicAccessBlock", "BucketServerSideEncryptionConfiguration", "BucketVersioning", "BucketPolicy"),
        *("BucketLifecycleConfiguration", "BucketObjectv2", "EventTarget", "QueuePolicy"),
    }
    wanted = {"team": "platform", "eks-gpu:environment": "dev", "eks-gpu:cluster": "eks-gpu-test"}
    aws = [resource for resource in full.resources if resource.type.startswith("aws:")]
    untagged = {r.type.rpartition(":")[2] for r in aws if not wanted.items() <= r.inputs.get("tags", {}).items()}
    assert untagged <= takes_none


def test_every_role_has_the_boundary(full):
    assert {role.inputs.get("permissionsBoundary") for role in full.of_type("aws:iam/role:Role")} == {BOUNDARY}


def test_a_secret_is_masked_wherever_it_goes(full):
    assert CANARY not in json.dumps([[resource.inputs for resource in full.resources], full.outputs])
    assert len(named(full, "Secret")) == 2


def test_outputs_hold_no_secret_and_no_credential(full):
    assert "[secret]" not in json.dumps(full.outputs)
    (user,) = json.loads(full.outputs["kubeconfig"])["users"]
    assert user["user"].keys() == {"exec"}


def test_everything_in_the_cluster_uses_its_provider_and_goes_before_nodes_routes_and_access(full):
    needs = [
        the(full, "NodeGroup", "system"),
        the(full, "AccessPolicyAssociation"),
        *(the(full, "Addon", addon) for addon in ("coredns", "vpc-cni", "pod-identity")),
        *named(full, "Route"),
        *named(full, "NatGateway"),
    ]
    for resource in in_cluster(full):
        assert resource.provider == the(full, "kubernetes").urn
        assert {need.urn for need in needs} <= waits_for(full, resource), resource.urn


def test_what_a_controller_must_clean_up_goes_before_the_controller(full):
    charts = releases(full)
    (balancer,) = [
        service for service in named(full, "Service") if service.inputs["spec"].get("type") == "LoadBalancer"
    ]
    controller = charts["aws-load-balancer-controller"]
    assert {controller.urn, the(full, "RolePolicy", "load-balancer").urn} <= waits_for(full, balancer)
    assert charts["keda"].urn in waits_for(full, the(full, "ScaledObject"))
    for holder in (*named(full, "PersistentVolumeClaim"), charts["kube-prometheus-stack"]):
        assert {the(full, "Addon", "ebs").urn, the(full, "RolePolicyAttachment", "ebs").urn} <= waits_for(full, holder)


def test_monitors_and_rules_wait_for_their_definitions(full):
    charts = releases(full)
    monitors = [resource for resource in full.resources if "monitoring.coreos.com" in resource.type]
    assert len(monitors) >= 4
    for resource in (*monitors, charts["gpu-operator"]):
        assert charts["kube-prometheus-stack"].urn in waits_for(full, resource)


def test_pools_come_up_side_by_side(full):
    groups = {group.urn for group in named(full, "NodeGroup")} - {the(full, "NodeGroup", "system").urn}
    for group in named(full, "NodeGroup"):
        needs = waits_for(full, group)
        assert not needs & groups
        assert not any("kubernetes:" in urn for urn in needs)
        assert {route.urn for route in named(full, "Route")} <= needs


def test_the_control_plane_does_not_wait_for_nat(full):
    assert the(full, "NatGateway").urn not in waits_for(full, full.of_type("aws:eks/cluster:Cluster")[0])


@pytest.mark.parametrize(("pool", "service"), [("embed", "embedder"), ("llm", "reranker"), ("train", "across")])
def test_a_pool_with_no_capacity_holds_up_only_its_own_services(full, pool, service):
    group = the(full, "NodeGroup", f"-{pool}.")
    held = [r for r in full.resources if group.urn in waits_for(full, r) and r.parent != group.parent]
    # The operator has no verdict until a GPU node exists, and nothing waits for the verdict.
    assert [r for r in held if f"triton-{service}" not in r.name] == [the(full, "ClusterPolicyPatch")]
    held_up = [r.inputs["metadata"]["name"] for r in held if r.type.endswith((":Deployment", ":LeaderWorkerSet"))]
    assert [name.startswith(service) for name in held_up] == [True]


def test_a_service_waits_for_what_starts_its_first_node(full):
    charts = releases(full)
    needs = waits_for(full, the(full, "Deployment", "reranker"))
    assert {charts["cluster-autoscaler"].urn, charts["gpu-operator"].urn} <= needs
    assert charts["keda"].urn not in needs


def test_two_platforms_live_in_one_program():
    spec = platform_spec(triton={"s": {"pool": "p", "models": "models/example"}})
    declared = declare(lambda: [GpuPlatform(name, spec, root=ROOT) for name in ("east", "west")], account=account())
    clusters = declared.of_type("aws:eks/cluster:Cluster")
    assert [cluster.inputs["name"] for cluster in clusters] == ["eks-gpu-test-east", "eks-gpu-test-west"]
    assert len({bucket.inputs["bucket"] for bucket in named(declared, "Bucket")}) == 2
    assert all(resource.name[:4] == resource.provider[-4:] for resource in in_cluster(declared))


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_stack_declares_its_pools(name):
    written = yaml.safe_load((ROOT / "stacks" / f"Pulumi.{name}.yaml").read_text())["config"]["eks-gpu:gpuPools"]
    assert {group.inputs["labels"]["eks-gpu/pool"] for group in gpu_groups(shipped(name))} == written.keys()


def test_prod_shows_every_kind_of_pool_in_under_40_lines():
    pools = shipped("prod").outputs["pools"].values()
    assert {pool["sharing"] for pool in pools} == {"whole", "time-slicing", "mps", "mig"}
    assert any(pool["efaPerNode"] for pool in pools)
    assert len((ROOT / "stacks" / "Pulumi.prod.yaml").read_text().splitlines()) < 40


VERSIONED_AT_RELEASE = {"lws", "cert-manager"}  # their source has a placeholder
# Keys that the charts' templates read, and that their values files show in comments or not at all.
COMMENTED_KEYS = {
    "gpu-operator.dcgmExporter.config",
    "gpu-operator.validator.cuda",
    "kube-prometheus-stack.grafana.persistence.storageClassName",
    "kube-prometheus-stack.grafana.priorityClassName",
    "kube-prometheus-stack.kube-state-metrics.priorityClassName",
    "kube-prometheus-stack.prometheusOperator.priorityClassName",
    "kube-prometheus-stack.prometheus-node-exporter.priorityClassName",
    "kubeflow-trainer.jobset.controller",  # the subchart's
}
# Maps whose keys are the user's to choose, although the chart fills in a few.
OPEN_MAPS = {
    "gpu-operator.operator.annotations",
    "cluster-autoscaler.extraArgs",
    "kube-prometheus-stack.alertmanager.config",
    "grafana.ini",
    "kserve.storage.containerSecurityContext",
}


def unknown_keys(ours, theirs, path):
    if not (isinstance(ours, dict) and isinstance(theirs, dict) and theirs) or path.endswith(tuple(OPEN_MAPS)):
        return
    for key, value in ours.items():
        if key in theirs:
            yield from unknown_keys(value, theirs[key], f"{path}.{key}")
        elif f"{path}.{key}" not in COMMENTED_KEYS:
            yield f"{path}.{key}"


def chart_defaults(upstream, chart):
    folder = upstream / "charts" / chart
    defaults = yaml.load((folder / "values.yaml").read_text(), yaml.CSafeLoader)
    for subchart in yaml.safe_load((folder / "Chart.yaml").read_text()).get("dependencies", ()):
        if subchart["name"] in defaults and (upstream / "charts" / subchart["name"]).is_dir():
            defaults[subchart["name"]] = merge_values(
                chart_defaults(upstream, subchart["name"]), defaults[subchart["name"]]
            )
    return defaults


@pytest.mark.parametrize("chart", sorted(CHARTS))
def test_every_helm_key_is_one_that_the_chart_has(full, upstream, chart):
    """Helm ignores a misspelt key."""
    if not (upstream / "charts" / chart).is_dir():
        pytest.skip(f"EKS_GPU_UPSTREAM has no copy of {chart}'s values")
    if not chart_defaults(upstream, chart):
        pytest.skip(f"{chart} takes no values")
    pinned = yaml.safe_load((upstream / "charts" / chart / "Chart.yaml").read_text())["version"]
    release, defaults = releases(full)[chart], chart_defaults(upstream, chart)
    assert release.inputs["version"] == pinned or chart in VERSIONED_AT_RELEASE
    unknown = list(unknown_keys(release.inputs["values"], defaults, chart))
    assert unknown in ([f"{chart}.{DIGEST_KEY}"], [f"{chart}.global.{DIGEST_KEY}"])
    assert list(unknown_keys({"resourcs": {}}, defaults, chart)) == [f"{chart}.resourcs"]


def test_no_object_has_empty_labels_or_annotations(full):
    """The API server drops them, so the real plugin finds a change after every refresh."""
    for resource in in_cluster(full):
        metadata = resource.inputs.get("metadata", {})
        assert all(metadata[key] for key in ("labels", "annotations") if key in metadata), resource.name
