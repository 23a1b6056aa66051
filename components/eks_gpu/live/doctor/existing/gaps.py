"""What the stack relies on and does not install."""

from collections.abc import Iterator, Sequence

from eks_gpu.core.versions import (
    AUTOSCALER,
    GPU_OPERATOR,
    KARPENTER,
    KEDA,
    LEADER_WORKER_SET,
    LOAD_BALANCER_CONTROLLER,
    PROMETHEUS_STACK,
)
from eks_gpu.live.doctor.existing.autoscaler import check_owners_autoscaler
from eks_gpu.live.doctor.existing.clashes import CONTROLLERS
from eks_gpu.live.doctor.existing.gpu_operator import check_owners_plugin
from eks_gpu.live.doctor.existing.inhabitants import Inhabitants
from eks_gpu.live.doctor.existing.karpenter import check_owners_karpenter
from eks_gpu.live.doctor.existing.prometheus import check_own_prometheus
from eks_gpu.live.kube.set_definition import SET_CRD, outdated_definition
from eks_gpu.live.kube.workloads import Workload
from eks_gpu.live.results import Check, Result
from eks_gpu.plan.install import JWT_CONTROLLER, SWITCHES, left_to_the_user
from eks_gpu.plan.node_groups import NodeGroupPlan
from eks_gpu.plan.platform import PlatformPlan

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
        yield from check_owners_autoscaler(there, plan, [group for group in groups if group.is_autoscaled], owner)
    if KARPENTER.name in theirs:
        yield from check_owners_karpenter(there, plan)
    if GPU_OPERATOR.name in theirs:
        for pool in plan.pools.values():
            yield from check_owners_plugin(there, pool)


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
