"""What the stack relies on and does not install."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence

import yaml

from eks_gpu.core.names import STACK_TAG, user_tags
from eks_gpu.core.versions import (
    AUTOSCALER,
    GPU_OPERATOR,
    KARPENTER,
    KEDA,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
)
from eks_gpu.live.doctor.existing.clashes import CONTROLLERS, DEVICE_PLUGIN
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.karpenter import check_owners_karpenter
from eks_gpu.live.doctor.existing.prometheus import check_own_prometheus
from eks_gpu.live.kube.set_definition import SET_CRD, outdated_definition
from eks_gpu.live.kube.workloads import Workload
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.addons.cluster_policy import CLUSTER_POLICY
from eks_gpu.plan.install import JWT_CONTROLLER, SWITCHES, left_to_the_user
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan
from eks_gpu.plan.pools import nvidia
from eks_gpu.plan.pools.pool import PoolPlan

_CRDS = {
    PROMETHEUS_STACK.name: [
        f"{kinds}.monitoring.coreos.com" for kinds in ("prometheusrules", "servicemonitors", "podmonitors")
    ],
    KEDA.name: ["scaledobjects.keda.sh"],
    LEADER_WORKER_SET.name: [SET_CRD],
    LOAD_BALANCER_CONTROLLER.name: [],
}


def check_gaps(
    there: Inhabitants, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], *, owner: str
) -> Iterator[Result]:
    theirs = left_to_the_user(plan.spec, plan.needs)
    yield from _node_daemons(there, plan)
    yield from _storage_drivers(there, plan)
    if any(service.group for service in plan.services.values()):
        yield from outdated_definition(there.api, Check("missing", LEADER_WORKER_SET.name))
    if PROMETHEUS_STACK.name in plan.addons and not there.api.find(
        "/apis/storage.k8s.io/v1/csidrivers/ebs.csi.aws.com"
    ):
        yield Check("missing", "EBS driver").failed(
            "Prometheus would wait for its volume for ever. Have the cluster's owner add aws-ebs-csi-driver."
        )
    for chart in (chart for chart in theirs if chart in _CRDS):
        yield from _controller(there, plan, chart)
    if AUTOSCALER.name in theirs:
        yield from _autoscaler(there, plan, [group for group in groups if group.is_autoscaled], owner)
    if KARPENTER.name in theirs:
        yield from check_owners_karpenter(there, plan)
    if GPU_OPERATOR.name in theirs:
        for pool in plan.pools.values():
            yield from _slots(there, pool)


def _controller(there: Inhabitants, plan: PlatformPlan, chart: str) -> Iterator[Result]:
    check, fix = Check("missing", chart), f"Install it, or remove `install.{SWITCHES[chart]}`."
    if absent := [name for name in _CRDS[chart] if not there.crd(name)]:
        yield check.failed(f"The cluster lacks the CRD {', '.join(absent)}, so `pulumi up` would fail. {fix}")
        return
    if running := there.others(there.deployments, CONTROLLERS[chart]):
        yield check.ok(f"The cluster runs {running[0]}.")
    else:  # only a warning, since an image can have any name
        yield check.warning(f"No Deployment has an image named {CONTROLLERS[chart]}, and the stack needs it. {fix}")
    if chart == PROMETHEUS_STACK.name:
        yield from check_own_prometheus(there, plan)
    elif chart == KEDA.name:
        yield from _keda(running, plan)
    elif chart == LOAD_BALANCER_CONTROLLER.name:
        yield from _balancer_controller(running, plan)


def _node_daemons(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    check, networks = Check("missing", "node networking"), there.others(there.daemon_sets, "amazon-k8s-cni")
    if not networks:
        yield check.warning(
            "The cluster has no VPC CNI, as with Auto Mode alone. A managed node never turns Ready without a CNI, and"
            " needs kube-proxy and CoreDNS too. Have the owner add those, unless it runs others."
        )
    for daemon in (*networks, *there.others(there.daemon_sets, "kube-proxy")):
        if pools := [name for name, pool in plan.all_pools.items() if not daemon.tolerates(pool)]:
            yield check.failed(
                f"{daemon} does not tolerate the taints of {', '.join(pools)}. Have its owner allow all."
            )


def _storage_drivers(there: Inhabitants, plan: PlatformPlan) -> Iterator[Result]:
    for name, volume in plan.storage.volumes.items():
        if volume.spec.install_driver:
            continue
        check, daemons = Check("missing", f"storage {name}"), there.storage_daemons(volume.kind)
        users = {one.pool for one in plan.spec.triton.values() if name in one.volumes.values()}
        for team in (plan.spec.cluster.teams[team] for team in volume.spec.teams):
            users |= {*team.pools, *team.cpu_pools}
        if not daemons:
            yield check.warning(
                f"No DaemonSet of {volume.kind.addon} was found, and without one no pod can mount this. Have the"
                " cluster's owner add the driver, or remove `installDriver`."
            )
        elif pools := sorted(pool for pool in users if not any(one.tolerates(plan.all_pools[pool]) for one in daemons)):
            yield check.failed(
                f"{daemons[0]} does not tolerate the taints of {', '.join(pools)}, so no pod there could mount this."
                " Have its owner allow all."
            )


def _keda(running: Sequence[Workload], plan: PlatformPlan) -> Iterator[Result]:
    needed = {service.namespace for service in plan.spec.triton.values() if service.replicas.scales}
    if unseen := _unwatched(needed, [one.variable("WATCH_NAMESPACE") for one in running]):
        yield Check("keda", "namespaces").failed(
            f"{running[0]} does not watch {unseen}, so no service there would scale. Have its owner add that to"
            " WATCH_NAMESPACE."
        )


def _balancer_controller(running: Sequence[Workload], plan: PlatformPlan) -> Iterator[Result]:
    services = {name: service for name, service in plan.spec.triton.items() if service.has_load_balancer}
    needed = {service.namespace for service in services.values()}
    if unseen := _unwatched(needed, [",".join(one.flag("watch-namespace")) for one in running]):
        yield Check("load-balancer", "namespaces").failed(
            f"{running[0]} does not watch {unseen}, so `pulumi up` would wait in vain for a load balancer. Have its"
            " owner remove `--watch-namespace`."
        )
    least = f"v{JWT_CONTROLLER[0]}.{JWT_CONTROLLER[1]}"
    for name in (name for name, service in services.items() if service.https and service.https.jwt):
        check = Check("load-balancer", f"triton.{name}.expose.jwt")
        for controller in running:
            if (version := controller.version(LOAD_BALANCER_CONTROLLER.name)) is None:
                yield check.warning(
                    f"The image of {controller} tells no version. If it is older than {least}, it lets in callers with"
                    " no token."
                )
            elif version < JWT_CONTROLLER:
                yield check.failed(
                    f"{controller} is older than {least}, so it would ignore this and let in callers with no token."
                    " Have its owner upgrade it, or use an `apiKey`."
                )


def _unwatched(needed: set[str], watched: Sequence[str]) -> str:
    """`watched` has each controller's namespaces, with commas. One that lists none watches all."""
    if not (watched and all(watched)):
        return ""
    return ", ".join(sorted(needed - {name.strip() for names in watched for name in names.split(",")}))


def _autoscaler(
    there: Inhabitants, plan: PlatformPlan, groups: Sequence[NodeGroupPlan], owner: str
) -> Iterator[Result]:
    scalers = there.others(there.deployments, AUTOSCALER.name)
    if groups and not scalers:
        yield Check("missing", AUTOSCALER.name).failed(
            "The cluster runs none, so no pool would grow. Karpenter and Auto Mode do not size managed node groups."
            " Remove `install.autoscaler`: ours sizes only this stack's groups."
        )
        return
    name = plan.cluster.name
    by_eks = {"k8s.io/cluster-autoscaler/enabled": "true", "eks:cluster-name": name}
    by_eks |= {f"{prefix}/{name}": "owned" for prefix in ("k8s.io/cluster-autoscaler", "kubernetes.io/cluster")}
    for group in groups:
        check = Check("autoscaler", group.title)
        tags = {**by_eks, **user_tags(plan.tags), STACK_TAG: owner, **group.scaling_group_tags}
        lacking = {str(one): lack for one in scalers for lack in sorted(_lacking(one, tags), key=len, reverse=True)}
        if seeing := next((scaler for scaler, lack in lacking.items() if not lack), None):
            yield check.ok(f"{seeing} looks for its tags. To start from no node, its role needs eks:DescribeNodegroup.")
            continue
        option = f"`--node-group-auto-discovery=asg:tag={STACK_TAG}={owner}`"
        scaler, lack = next(iter(lacking.items()), (str(scalers[0]), []))
        yield check.failed(
            f"{scaler} would not see its node group, so the pool would not grow. "
            + (f"It looks for the tags {', '.join(lack)}. Add them to `tags`, or give" if lack else "Give")
            + f" the autoscaler {option} too."
        )


def _lacking(scaler: Workload, tags: Mapping[str, str]) -> Iterator[list[str]]:
    """For each of its searches, the tags that a group would still need. A tag with no value takes any."""
    for search in scaler.flag("node-group-auto-discovery"):
        wanted = [(tag, *tag.partition("=")[::2]) for tag in search.removeprefix("asg:tag=").split(",")]
        yield [tag for tag, key, value in wanted if key not in tags or value not in ("", tags[key])]


def _slots(there: Inhabitants, pool: PoolPlan) -> Iterator[Result]:
    check, policy = (
        Check("gpu-operator", f"pool {pool.name}"),
        there.api.find(f"/apis/nvidia.com/v1/clusterpolicies/{CLUSTER_POLICY}"),
    )
    operators = there.others(there.deployments, GPU_OPERATOR.name)
    plugins = there.others(there.daemon_sets, DEVICE_PLUGIN)
    fix = "or remove `install.gpuOperator`."
    if (plugins or not (policy and operators)) and not any(plugin.runs_on(pool) for plugin in plugins):
        taints = ", ".join(taint.key for taint in pool.taints)
        yield check.failed(f"No device plugin would run on its nodes. Let yours tolerate {taints}, {fix}")
        return
    spec = policy["spec"] if policy and operators else {}
    file = nvidia.plugin_config_name(pool.sharing)
    configs = spec.get("devicePlugin", {}).get("config", {}).get("name")
    if not configs:
        yield (
            check.ok("The cluster's device plugin would run on its nodes.")
            if pool.sharing.mode == "whole"
            else check.failed(f"Sharing needs a GPU Operator with a `devicePlugin.config.name`. Give yours one, {fix}")
        )
        return
    home, wanted = operators[0].namespace, nvidia.plugin_configs([pool.sharing])[file]
    failures = []
    if file not in _data(there, home, configs):
        patch = json.dumps({"data": {file: wanted}})
        command = shlex.join(["kubectl", "-n", home, "patch", "configmap", configs, "--type=merge", "--patch", patch])
        failures.append(
            check.failed(f"Its nodes ask for the file {file}, which {home}/{configs} lacks. Add it:", command)
        )
    if pool.sharing.mode == "mig":
        layout, layouts = nvidia.mig_layout_name(pool.sharing), spec.get("migManager", {}).get("config", {}).get("name")
        if layout not in _data(there, home, layouts).get("config.yaml", ""):
            entry = yaml.safe_dump(
                {layout: nvidia.mig_config([pool.sharing])["mig-configs"][layout]}, default_flow_style=True, width=999
            )
            failures.append(
                check.failed(f"Your MIG manager lacks its layout. Add this to `mig-configs`: {entry.strip()}")
            )
    yield from failures or [check.ok(f"{home}/{configs} has the file {file}, which its nodes ask for.")]


def _data(there: Inhabitants, namespace: str, name: str | None) -> dict[str, str]:
    found = name and there.api.find(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
    return dict(found.get("data") or {}) if found else {}
