"""A current Pulumi engine and the real kubernetes plugin, with Helm's own installs, upgrades and rollbacks."""

import json

import pytest
import yaml

from eks_gpu.stackfile.engine_config import SECRET_STAND_IN
from eks_gpu_sandbox.kube.api import dig, has_condition
from tests.support.cluster import eventually, on_pool, why_pending
from tests.support.stack_files import SECURE
from tests.support.stacks import CHARTS

pytestmark = pytest.mark.conformance

_ADD_AGENT = """
from eks_gpu.core.versions import Chart
from eks_gpu.plan.addons import ADDONS
from eks_gpu.plan.addons.addon import Addon

chart = Chart("agent", "1.2.3", "oci://registry.example.com/charts", "default")
ADDONS.append(Addon(chart, "agent", lambda needs: {"region": needs.region}))
"""
# The other charts have platforms of their own.
INSTALLED = (
    "gpu-operator",
    "kube-prometheus-stack",
    "cluster-autoscaler",
    "aws-efa-k8s-device-plugin",
    "keda",
    "aws-load-balancer-controller",
)


def releases(real):
    listed = json.loads(real.run("helm", "list", "--all-namespaces", "--output=json").stdout)
    return {release["name"]: release for release in listed}


def triton(cluster):
    return [pod for pod in cluster.api.find("v1", "Pod", "inference") if "deletionTimestamp" not in pod["metadata"]]


def test_helm_has_installed_every_chart_at_its_version(real):
    found = {name: (release["chart"], release["status"]) for name, release in releases(real).items()}

    assert found == {name: (f"{name}-{CHARTS[name].version}", "deployed") for name in INSTALLED}


def test_a_refresh_leaves_nothing_to_change_and_the_policy_pack_passes(real):
    real.pulumi("refresh", "--yes", "--skip-preview")

    preview = real.pulumi("preview", "--expect-no-changes", "--policy-pack", "policies")

    assert "[mandatory]" not in preview.stdout


def test_a_failed_helm_upgrade_is_rolled_back_fails_again_and_is_then_mended(real):
    name = "cluster-autoscaler"
    with real.edited({"helmValues": {name: {"replicaCount": -1}}}):
        runs = [real.up(check=False), real.up(check=False)]
        rolled_back = releases(real)[name]
    with real.edited({"helmValues": {name: {"podAnnotations": {"mended": "now"}}}}, deploy=True):
        mended = real.kubectl("get", "deployments", "--namespace=kube-system", "--output=json").stdout

    for run in runs:
        assert run.returncode
        assert "must be greater than or equal to 0" in run.stdout + run.stderr
    assert rolled_back["status"] == "deployed"
    assert '"mended": "now"' in mended


def test_a_secret_in_a_charts_values_stays_secret_even_after_a_rollback_brings_it_back(real):
    name, key = "cluster-autoscaler", {"chartSecret": yaml.safe_load(SECURE)}
    with real.edited(key | {"helmValues": {name: {"podAnnotations": {"mine": "is $(secret:chartSecret)"}}}}):
        runs = [real.pulumi("up", "--yes", "--diff", "--policy-pack", "policies"), real.pulumi("stack", "export")]
        deployed = real.kubectl("get", "deployments", "--namespace=kube-system", "--output=json").stdout
        real.edit({"helmValues": {name: {"replicaCount": -1}}})
        failed = real.up(check=False)
        runs += [failed, real.pulumi("refresh", "--yes", "--skip-preview", "--diff"), real.pulumi("stack", "export")]
        decrypted = real.pulumi("stack", "export", "--show-secrets").stdout
    real.up()

    assert failed.returncode
    assert all(f"is {SECRET_STAND_IN}" in text for text in (deployed, decrypted))
    assert [run.args for run in runs if SECRET_STAND_IN in run.stdout + run.stderr] == []


def test_an_addon_from_an_oci_registry_is_installed_and_removed(real):
    chart, program = real.root / "agent", real.root / "infra/__main__.py"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: agent, version: 1.2.3}")
    (chart / "templates/map.yaml").write_text(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: agent}\ndata:\n  region: {{ .Values.region }}\n"
    )
    real.run("helm", "package", chart, "--destination", real.sandbox.path("helm", "repository"))
    original = program.read_text()
    try:
        program.write_text(_ADD_AGENT + original)
        real.up()
        installed = real.kubectl("get", "configmap", "agent", "--output=jsonpath={.data.region}").stdout
    finally:
        program.write_text(original)
        real.up()

    assert installed == "us-east-1"
    assert "agent" not in releases(real)


def test_up_waits_for_a_rollout_and_for_a_rollback(real, cluster):
    def serving():
        (pod,) = triton(cluster)
        return has_condition(pod, "Ready"), {"name": "A", "value": "b"} in pod["spec"]["containers"][0]["env"]

    with real.edited({"triton.slow.env": {"A": "b"}}, deploy=True):
        assert serving() == (True, True)
    assert serving() == (True, False)


def test_a_pending_triton_pod_holds_up_no_other_edit(real, cluster):
    eventually(lambda: len(cluster.api.find("v1", "Pod", "inference")) == 1)  # those that are ending hold slots
    bound, _ = cluster.schedule(3, {"nvidia.com/gpu": 1}, **on_pool("mps", "mps"))  # the pool's other slots
    assert len(bound) == 3

    # KEDA asks for a second pod, as under load. A higher minimum would also start a rollout, which `up` does wait for.
    annotate = ("annotate", "--namespace=inference", "scaledobject", "slow")
    real.kubectl(*annotate, "autoscaling.keda.sh/paused-replicas=2")
    try:
        eventually(lambda: any(map(why_pending, triton(cluster))), 120)
        real.edit({"monitoring.alerts": {"runbookUrl": "https://wiki.example.com/gpu"}})

        real.up()

        rules = cluster.api.get("monitoring.coreos.com/v1", "PrometheusRule", "eks-gpu", "monitoring")
        assert "wiki.example.com" in json.dumps(rules)
        assert any(map(why_pending, triton(cluster)))
        assert dig(cluster.api.get("apps/v1", "Deployment", "slow", "inference"), "spec.replicas") == 2
    finally:
        real.kubectl(*annotate, "autoscaling.keda.sh/paused-replicas-")


def test_a_successor_starts_at_its_minimum_whatever_size_the_autoscaler_chose(real):
    def group():
        (found,) = (one for one in real.node_groups() if one["labels"].get("eks-gpu/pool") == "empty-sliced")
        return found

    old = group()
    place = {key: old[key] for key in ("clusterName", "nodegroupName")}
    real.aws("eks").update_nodegroup_config(**place, scalingConfig={"desiredSize": 4})
    real.edit({"gpuPools.empty-sliced.capacity": "spot", "gpuPools.empty-sliced.nodes": {"min": 1, "max": 2}})

    real.up()

    assert group()["nodegroupName"] != old["nodegroupName"]
    assert group()["scalingConfig"]["desiredSize"] == 1


def test_destroy_leaves_nothing_stuck(real, cluster):
    real.pulumi("destroy", "--yes", "--skip-preview")

    assert real.resources() == []
    assert releases(real) == {}
    assert real.aws("eks").list_clusters()["clusters"] == []
    assert cluster.api.find("v1", "PersistentVolumeClaim") == []
    for api_version, kind in (
        ("v1", "Namespace"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        ("nvidia.com/v1", "ClusterPolicy"),
    ):
        assert [item for item in cluster.api.find(api_version, kind) if "deletionTimestamp" in item["metadata"]] == []
    assert cluster.api.find("apps/v1", "DaemonSet") == []
