"""What `eks-gpu images` lists, beside what the real charts render and the real operators make."""

import json
import os
import subprocess
from functools import reduce
from pathlib import Path

import pytest

from eks_gpu.plan.addons.addon import Later
from eks_gpu.plan.merging import merge_values
from eks_gpu.resources.addons.helm_release import filled
from eks_gpu_sandbox.helm.charts import parse_manifests
from eks_gpu_sandbox.kube.api import dig
from eks_gpu_sandbox.programs import program_path
from tests.conformance.platforms import deployed_example
from tests.support.chart_values import PROMETHEUS, nested, with_values
from tests.support.cluster import Cluster, eventually
from tests.support.mirror import REGISTRY, container_images
from tests.support.stacks import CHARTS

pytestmark = pytest.mark.conformance

KNOWN = dict.fromkeys(Later, "known") | {Later.ROLE_ANNOTATIONS: {}}
DIGEST = "a" * 64
# The parts of a ClusterPolicy that make a daemon for containers.
DAEMONS = ("validator", "devicePlugin", "gfd", "dcgm", "dcgmExporter", "migManager", "nodeStatusExporter")
CHANGES = {
    "optional parts": (
        PROMETHEUS,
        {
            "prometheusOperator.admissionWebhooks.deployment.enabled": True,
            "thanosRuler.enabled": True,
            "grafana.testFramework.enabled": True,
            "grafana.initChownData.enabled": True,
            "grafana.imageRenderer.enabled": True,
            "grafana.dashboards.default.mine.json": "{}",
            "kube-state-metrics.kubeRBACProxy.enabled": True,
            "prometheus-node-exporter.kubeRBACProxy.enabled": True,
            "prometheus-node-exporter.permissionInitContainer.fixes.rapl": True,
        },
    ),
    "parts turned off": (PROMETHEUS, {"grafana.enabled": False, "crds.upgradeJob.enabled": False}),
    "tags and digests": (
        PROMETHEUS,
        {
            "grafana.image.tag": "12.0.1",
            "grafana.image.sha": DIGEST,
            "kube-state-metrics.image.sha": f"sha256:{DIGEST}",
            "prometheus-node-exporter.image.distroless": False,
            "grafana.extraInitContainers": [{"name": "mine", "image": "alpine:3.22"}],
        },
    ),
    "one host for all": ("keda", {"global.image.registry": "docker.io"}),
    "further daemons": ("gpu-operator", {"dcgm.enabled": True, "nodeStatusExporter.enabled": True}),
    **{f"plain {chart}": (chart, {}) for chart in CHARTS},
}


def named_by(objects):
    """The images of pod templates, and those that the objects tell an operator to run."""
    images = container_images([item for item in objects if item["kind"] != "CustomResourceDefinition"])
    for item in objects:
        if item["kind"] in ("Prometheus", "Alertmanager", "ThanosRuler"):
            images.add(item["spec"]["image"])
        elif item["kind"] == "ClusterStorageContainer":
            images.add(item["spec"]["container"]["image"])
        elif item["metadata"]["name"] == "inferenceservice-config":
            images |= {json.loads(item["data"][part])["image"] for part in ("storageInitializer", "logger", "batcher")}
        elif item["kind"] == "ClusterPolicy":
            parts = (item["spec"][part] for part in DAEMONS if item["spec"][part].get("enabled", True))
            images |= {f"{part['repository']}/{part['image']}:{part['version']}" for part in parts}
        for container in dig(item, "spec.template.spec.containers", []):
            flags = (word.partition("=") for word in container.get("args") or ())
            images |= {value for flag, _, value in flags if flag == "--prometheus-config-reloader"}
    return images


@pytest.mark.parametrize("registry", [{}, REGISTRY], ids=["as published", "mirrored"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_list_is_exactly_what_the_chart_names(change, registry):
    chart, changes = CHANGES[change]
    values = reduce(merge_values, (nested(path, value) for path, value in changes.items()), {})
    plan, _ = with_values(chart, values, registry=registry)
    # With a registry, the list must hold whichever patch release the cluster runs.
    options = [f"--kube-version=1.35.{7 if registry else 0}", "--values=-"]
    rendered = subprocess.run(
        [program_path("helm"), "template", chart, Path(os.environ["EKS_GPU_CHARTS"], chart), *options],
        input=json.dumps(plan.merged(filled(plan.values(), KNOWN))),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )

    images = named_by(parse_manifests(rendered.stdout))
    if chart == "karpenter" and not registry:  # the chart adds the digest of its tag, which a mirror's values remove
        images = {image.partition("@")[0] for image in images}
    assert images == {plan.needs.mirror.image(image) for image in plan.images()}
    assert all(image.startswith(f"{REGISTRY}/") == bool(registry) for image in images)
    assert bool(images) != chart.endswith("-crd")


@pytest.fixture(scope="module")
def regulated(tmp_path_factory):
    """The example, with a node in the pool that brings the MIG manager and EFA's daemons."""
    yield from deployed_example("regulated", tmp_path_factory, {"gpuPools.training.nodes.min": 1})


def test_no_pod_names_an_image_outside_the_registry_or_the_list(regulated):
    listed = {one["target"] for one in json.loads(regulated.cli("images", "regulated", "--json").stdout)}
    releases = json.loads(regulated.run("helm", "list", "--all-namespaces", "--output=json").stdout)
    # A hook's pod is gone once it has succeeded, and some run only at an upgrade or at the end.
    hooks = [
        parse_manifests(regulated.run("helm", "get", "hooks", one["name"], "--namespace", one["namespace"]).stdout)
        for one in releases
    ]
    expected = {"k8s-mig-manager", "dcgm-exporter", "prometheus-config-reloader", "alertmanager", "tritonserver"}

    with Cluster(regulated.sandbox) as cluster:

        def running():
            images = container_images(cluster.api.find("v1", "Pod"))
            return expected <= {image.rpartition("/")[2].partition(":")[0] for image in images} and images

        images = eventually(running, 300) | container_images([cluster.api.find("apps/v1", "DaemonSet"), hooks])

    assert len(releases) == 5
    assert all(image.startswith("111122223333.dkr.ecr.eu-west-1.amazonaws.com/vendor/") for image in listed)
    assert {image for image in listed - images if "nccl-tests" not in image} == set()
    assert images - listed == set()


def test_the_vpc_has_endpoints_and_no_way_out(regulated):
    ec2, in_vpc = regulated.aws("ec2"), [{"Name": "vpc-id", "Values": [regulated.outputs()["vpcId"]]}]
    routes = [route for table in ec2.describe_route_tables(Filters=in_vpc)["RouteTables"] for route in table["Routes"]]
    services = {one["ServiceName"] for one in ec2.describe_vpc_endpoints(Filters=in_vpc)["VpcEndpoints"]}

    assert "0.0.0.0/0" not in {route.get("DestinationCidrBlock") for route in routes}
    assert ec2.describe_nat_gateways()["NatGateways"] == []
    needed = ("s3", "ec2", "ecr.api", "ecr.dkr", "sts", "eks", "eks-auth", "autoscaling")
    assert services >= {f"com.amazonaws.eu-west-1.{service}" for service in needed}


def test_a_refresh_leaves_nothing_to_change_and_the_policy_pack_passes(regulated):
    regulated.pulumi("refresh", "--yes", "--skip-preview")

    assert "[mandatory]" not in regulated.pulumi("preview", "--expect-no-changes", "--policy-pack", "policies").stdout
