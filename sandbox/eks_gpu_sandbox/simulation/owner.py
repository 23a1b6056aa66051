"""Stands in for a cluster's owner: the cluster that `cluster.existing` names, and the parts that `install` turns off.

All of it is made with AWS's API and Helm, before Pulumi runs, so no state records it.
"""

import json
import subprocess
from collections.abc import Mapping

from eks_gpu.core.karpenter_labels import PROGRESS_LABELS
from eks_gpu.core.names import MIG_STATE_LABEL, POOL_LABEL, SHARING_KEY
from eks_gpu.core.versions import (
    AUTOSCALER,
    GPU_OPERATOR,
    KARPENTER,
    KARPENTER_CRDS,
    KEDA,
    KUBERNETES,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
)
from eks_gpu.plan.account import pool_zones
from eks_gpu.plan.addons.addon import AddonPlan
from eks_gpu.plan.cluster.control_plane import cluster_name
from eks_gpu.plan.cluster.existing import STS_AUDIENCE
from eks_gpu.plan.install import left_to_the_user
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.spec.prometheus_url import ServiceAddress, service_behind
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.helm import charts, crds, releases
from eks_gpu_sandbox.kube.api import Api, Object, reference
from eks_gpu_sandbox.programs import program_path
from eks_gpu_sandbox.real import catalog
from eks_gpu_sandbox.state import Sandbox

_NODES = {"minSize": 2, "maxSize": 2, "desiredSize": 2}
_OPERATED = ServiceAddress("http", "prometheus-operated", "metrics", 9090, "")
_SELECTED = ("serviceMonitor", "podMonitor", "rule")
_NODE_LABELS = ",".join((POOL_LABEL, SHARING_KEY, MIG_STATE_LABEL, *PROGRESS_LABELS))
_LABELS = f"nodes=[{_NODE_LABELS}],deployments=[app.kubernetes.io/name]"
_CONFIGURED = ("devicePlugin", "migManager")
_KARPENTER_SETTINGS = {
    "KARPENTER_SERVICE": KARPENTER.name,
    "FEATURE_GATES": "NodeOverlay=true",
    "PREFERENCE_POLICY": "Ignore",
    "INTERRUPTION_QUEUE": "stand-in",
}
_OUR_PROMETHEUS = (f"{PROMETHEUS_STACK.name}-prometheus.{PROMETHEUS_STACK.namespace}", 9090)


def with_network(spec: PlatformSpec) -> PlatformSpec:
    """The spec, naming the VPC that its existing cluster is to be made in."""
    if not spec.cluster.existing:
        return spec
    made_up = tuple(f"subnet-{number:017}" for number in range(max(3, len(set(pool_zones(spec))))))
    network = {
        "vpc_id": spec.network.vpc_id or f"vpc-{0:017}",
        "private_subnet_ids": spec.network.private_subnet_ids or made_up,
    }
    return spec.model_copy(update={"network": spec.network.model_copy(update=network)})


def prometheus_service(spec: PlatformSpec) -> tuple[str, int]:
    """The host and port of the cluster's Prometheus."""
    return _OUR_PROMETHEUS if spec.install.monitoring else (f"{_OPERATED.name}.{_address(spec).namespace}", 9090)


def provide(sandbox: Sandbox, plan: PlatformPlan) -> None:
    """Safe to repeat. Needs the VPC of `with_network`."""
    spec = with_network(plan.spec)
    if spec.cluster.existing and spec.cluster.existing not in sandbox.aws("eks").list_clusters()["clusters"]:
        _cluster(sandbox, spec, spec.cluster.existing)
        _eks_daemons(Api(sandbox.kubeconfig))
    if wanted := left_to_the_user(spec, plan.needs):
        api = Api(sandbox.kubeconfig)
        present = releases.installed(api) | releases.installed_by_helm(api.find("v1", "Secret", labels="owner=helm"))
        for chart in (chart for chart in wanted if chart not in present):
            _install(sandbox, api, spec, wanted[chart])


def _cluster(sandbox: Sandbox, spec: PlatformSpec, name: str) -> None:
    eks, iam, subnets = sandbox.aws("eks"), sandbox.aws("iam"), list(spec.network.private_subnet_ids)
    role = f"arn:{iam.meta.partition}:iam::{sandbox.account}:role/stand-in-owner"
    eks.create_cluster(
        name=name,
        version=spec.cluster.version,
        roleArn=role,
        resourcesVpcConfig={"subnetIds": subnets, "endpointPrivateAccess": True},
        accessConfig={"authenticationMode": "API_AND_CONFIG_MAP"},
    )
    issuer = eks.describe_cluster(name=name)["cluster"]["identity"]["oidc"]["issuer"]
    iam.create_open_id_connect_provider(Url=issuer, ClientIDList=[STS_AUDIENCE], ThumbprintList=["0" * 40])
    template = sandbox.aws("ec2").create_launch_template(
        LaunchTemplateName=f"{name}-owner", LaunchTemplateData={"MetadataOptions": {"HttpTokens": "required"}}
    )
    eks.create_nodegroup(
        clusterName=name,
        nodegroupName="owner",
        nodeRole=role,
        subnets=subnets,
        instanceTypes=["m6i.2xlarge"],
        scalingConfig=_NODES,
        launchTemplate={"id": template["LaunchTemplate"]["LaunchTemplateId"], "version": "1"},
    )
    sandbox.note("stand-in", f"cluster {name}", "made before Pulumi ran, with two nodes and an OIDC provider")


def _eks_daemons(api: Api) -> None:
    """What `doctor` looks for, and every cluster with managed nodes has. They select no node."""
    api.apply(reference("storage.k8s.io/v1", "CSIDriver", "ebs.csi.aws.com") | {"spec": {"attachRequired": False}})
    pod = {"tolerations": [{"operator": "Exists"}]}
    api.apply(_placeholder("DaemonSet", "kube-system", "aws-node", {"image": "stand-in/amazon-k8s-cni"}, pod))


def _install(sandbox: Sandbox, api: Api, spec: PlatformSpec, addon: AddonPlan) -> None:
    chart = addon.addon.chart
    release: Object = {"name": chart.name, "namespace": chart.namespace, "values": {}}
    release |= {"chart": chart.name, "version": chart.version, "repositoryOpts": {"repo": chart.repository}}
    cluster = cluster_name(spec.cluster, project=sandbox.stack.project.name, stack=sandbox.stack.name)
    if chart == LOAD_BALANCER_CONTROLLER:
        release["values"] = {"clusterName": cluster}
    elif chart == PROMETHEUS_STACK:
        release |= _monitoring_release(spec)
    elif chart == AUTOSCALER:
        tag = KUBERNETES.get(spec.cluster.version, KUBERNETES[max(KUBERNETES)]).autoscaler_tag
        release["values"] = {"autoDiscovery": {"clusterName": cluster}, "awsRegion": spec.region, "image": {"tag": tag}}
    elif chart == KARPENTER:
        release["values"] = {"settings": addon.values()["settings"]}
    elif chart == GPU_OPERATOR:
        release["values"] = addon.values()
        release["values"]["dcgmExporter"]["serviceMonitor"]["additionalLabels"] = dict(spec.monitoring.labels)
    runs = chart in (PROMETHEUS_STACK, AUTOSCALER, GPU_OPERATOR, KEDA, KARPENTER, KARPENTER_CRDS)
    if runs and catalog.is_real(sandbox, catalog.KUBERNETES_PLUGIN):
        _helm_install(sandbox, release)
    else:
        releases.install(sandbox, api, release | {"createNamespace": True})
        _without_helm(api, spec, addon, release)
    if chart == PROMETHEUS_STACK and (address := _address(spec)).name != _OPERATED.name:
        ports = [{"port": address.port, "targetPort": _OPERATED.port}]
        service = {"spec": {"selector": {"app.kubernetes.io/name": "prometheus"}, "ports": ports}}
        api.apply(reference("v1", "Service", address.name, address.namespace) | service)
    sandbox.note("stand-in", f"your {chart.name}", f"installed in {release['namespace']} before Pulumi ran")


def _address(spec: PlatformSpec) -> ServiceAddress:
    return service_behind(spec.monitoring.prometheus_url or "") or _OPERATED


def _monitoring_release(spec: PlatformSpec) -> Object:
    """A Prometheus that selects the labels which the stack file says it does, and nothing else."""
    labels = dict(spec.monitoring.labels)
    selection: Object = {f"{kind}SelectorNilUsesHelmValues": "release" in labels for kind in _SELECTED}
    selection |= {f"{kind}Selector": {"matchLabels": labels} for kind in _SELECTED if labels}
    own_labels = {key: value for key, value in labels.items() if key != "release"}
    values = {
        **{
            part: {"enabled": False}
            for part in ("alertmanager", "grafana", "nodeExporter", "kubernetesServiceMonitors")
        },
        "commonLabels": own_labels,
        "defaultRules": {"create": False},
        # Its certificate comes from a hook, and a cluster of the stack's own has no node yet to run that.
        "prometheusOperator": {"admissionWebhooks": {"enabled": False}, "tls": {"enabled": False}},
        "prometheus": {"prometheusSpec": selection},
        "kube-state-metrics": {"metricLabelsAllowlist": [_LABELS], "customLabels": own_labels},
    }
    return {"name": labels.get("release", "owner"), "namespace": _address(spec).namespace, "values": values}


def _helm_install(sandbox: Sandbox, release: Object) -> None:
    place = [f"--namespace={release['namespace']}", "--create-namespace", "--no-hooks", "--values=-"]
    place.append("--server-side=false")  # as the plugin's Helm 3, which drops a null field
    command = [str(program_path("helm")), "install", release["name"], *(charts.locate(sandbox, release) or ()), *place]
    result = subprocess.run(
        command, input=json.dumps(release["values"]), capture_output=True, text=True, env=sandbox.environment()
    )
    if result.returncode:
        raise SandboxError(f"helm could not install a stand-in for your {release['chart']}:\n{result.stderr.strip()}")


def _without_helm(api: Api, spec: PlatformSpec, addon: AddonPlan, release: Object) -> None:
    """The objects by which `doctor` knows each part."""
    chart, namespace = addon.addon.chart, release["namespace"]
    container: Object = {"image": f"stand-in/{'prometheus-operator' if chart == PROMETHEUS_STACK else chart.name}"}
    container["command"] = ["none"]  # so that no real program is started for it
    if chart == AUTOSCALER:
        container["args"] = ["--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled"]
    if chart == KARPENTER:
        container["image"] = f"stand-in/controller:{chart.version}"
        container["env"] = [{"name": name, "value": value} for name, value in _KARPENTER_SETTINGS.items()]
    api.apply(_placeholder("Deployment", namespace, f"owners-{chart.name}", container, {}))
    if chart == PROMETHEUS_STACK:
        exporter = {"image": "stand-in/kube-state-metrics", "command": ["none", f"--metric-labels-allowlist={_LABELS}"]}
        api.apply(_placeholder("Deployment", namespace, "owners-kube-state-metrics", exporter, {}))
        api.apply(
            reference("v1", "Service", _OPERATED.name, namespace) | {"spec": {"ports": [{"port": _OPERATED.port}]}}
        )
        if not api.get("apiextensions.k8s.io/v1", crds.KIND, "prometheuses.monitoring.coreos.com"):
            crds.install(api, [crds.permissive("monitoring.coreos.com", "v1", "Prometheus")])
        selectors: Object = {f"{kind}Selector": {"matchLabels": dict(spec.monitoring.labels)} for kind in _SELECTED}
        selectors |= {f"{kind}NamespaceSelector": {} for kind in _SELECTED}
        api.apply(reference("monitoring.coreos.com/v1", "Prometheus", "owner", namespace) | {"spec": selectors})
    if chart == GPU_OPERATOR:
        names = {key: {"config": {"name": release["values"][key]["config"]["name"]}} for key in _CONFIGURED}
        api.patch(reference("nvidia.com/v1", "ClusterPolicy", "cluster-policy"), {"spec": names})


def _placeholder(kind: str, namespace: str, name: str, container: Object, pod: Mapping[str, object]) -> Object:
    labels = {"sandbox.eks-gpu/owner": name}
    nowhere = {"nodeSelector": labels} if kind == "DaemonSet" else {}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "none", **container}], **nowhere, **pod},
    }
    return reference("apps/v1", kind, name, namespace) | {
        "spec": {"selector": {"matchLabels": labels}, "template": template}
    }
