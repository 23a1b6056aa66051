"""Recording rules: one vocabulary for whole, time-sliced, MPS and MIG GPUs.

A device is a GPU without MIG, or one MIG instance. What cannot be known, such as the cost of a type with no price, is
absent and never zero. A resource's name is written as in `nvidia_com_gpu` or `nvidia_com_mig_1g_5gb`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from eks_gpu.core.names import POOL_LABEL, SHARING_KEY
from eks_gpu.observability.promql import (
    DEVICE,
    GPU,
    GPU_RESOURCES,
    from_dcgm,
    one_line,
    relabelled,
    sanitized,
    with_pool,
)
from eks_gpu.plan.pools.pool import PoolPlan

MIB = 2**20
IDLE_BELOW = 0.05
MIG_COMPUTE_SLICES = (1, 2, 3, 4, 7)  # the number that starts a profile's name
EFA_ERROR_COUNTERS = ("rx_drops", "rdma_read_wr_err", "rdma_write_wr_err", "unresponsive_remote_events")


@dataclass(frozen=True)
class Recording:
    name: str
    expression: str
    labels: Mapping[str, str] = field(default_factory=dict)

    def as_rule(self) -> dict[str, Any]:
        labels = {"labels": dict(self.labels)} if self.labels else {}
        return {"record": self.name, "expr": one_line(self.expression), **labels}


def recordings(pools: Iterable[PoolPlan], *, beside_cpu_pools: bool = False) -> list[Recording]:
    """In the order of evaluation: each may read those before it."""
    planned = [recording for pool in sorted(pools, key=lambda pool: pool.name) for recording in _planned(pool)]
    resources = sorted({recording.labels["resource"] for recording in planned if "resource" in recording.labels})
    nodes = _nodes(beside_cpu_pools=beside_cpu_pools)
    return [*planned, *nodes, *_slots(resources), *_devices(), *_gpus(), *_containers(), *_costs(), *_fabric()]


def _planned(pool: PoolPlan) -> Iterator[Recording]:
    """The plan as constants, so that the other rules need no names of pools."""
    machine = pool.machine
    facts = {
        # A Capacity Block takes its nodes away on schedule, so neither its minimum nor its maximum is a fault.
        "min_nodes": None if pool.spec.capacity.capacity_block else pool.min_nodes,
        "max_nodes": pool.max_nodes,
        "gpus_per_node": machine.type.gpu_count,
        "pods_per_device": pool.sharing.replicas,
        "efa_per_node": pool.efa_per_node,
        "usd_per_node_hour": machine.hourly_usd,
        "compute_slices": machine.type.gpu.compute_slices if pool.sharing.mig_profiles else None,
    }
    for fact, value in facts.items():
        if value is not None:
            yield Recording(f"gpu_pool:{fact}:planned", f"vector({value})", {"pool": pool.name})
    for slot in pool.sharing.slots:
        labels = {"pool": pool.name, "resource": sanitized(slot.resource)}
        yield Recording("gpu_pool:slots_per_node:planned", f"vector({slot.per_node})", labels)
        yield Recording("gpu_pool:gpus_per_slot:planned", f"vector({slot.gpu_fraction})", labels)


def _nodes(*, beside_cpu_pools: bool) -> Iterator[Recording]:
    pool, sharing = f"label_{sanitized(POOL_LABEL)}", f"label_{sanitized(SHARING_KEY)}"
    has_gpus = f'{sharing if beside_cpu_pools else pool}!=""'
    labelled = relabelled(f"kube_node_labels{{{has_gpus}}}", pool=pool, sharing=sharing)
    # Every join needs exactly one series for a node, even in the moment when its labels change.
    yield Recording("gpu_node:info", f"topk by (node) (1, max by (node, pool, sharing) ({labelled}))")
    yield Recording(
        "gpu_node:ready",
        'gpu_node:info and on (node) kube_node_status_condition{condition="Ready", status="true"} == 1',
    )
    yield Recording("gpu_pool:nodes:count", "count by (pool) (gpu_node:info) or gpu_pool:max_nodes:planned * 0")


def cpu_pool_recordings(minimums: Mapping[str, int]) -> Iterator[Recording]:
    for name, nodes in sorted(minimums.items()):
        yield Recording("cpu_pool:min_nodes:planned", f"vector({nodes})", {"pool": name})
    pool, sharing = f"label_{sanitized(POOL_LABEL)}", f"label_{sanitized(SHARING_KEY)}"
    labelled = relabelled(f'kube_node_labels{{{pool}!="", {sharing}=""}}', pool=pool)
    ready = 'kube_node_status_condition{condition="Ready", status="true"} == 1'
    yield Recording("cpu_node:ready", f"max by (node, pool) ({labelled}) and on (node) {ready}")


def _slots(resources: Iterable[str]) -> Iterator[Recording]:
    offered = with_pool(f"max by (node, resource) (kube_node_status_allocatable{{{GPU_RESOURCES}}})")
    yield Recording("gpu_node:slots:sum", f"{offered} and on (pool, resource) gpu_pool:slots_per_node:planned")
    # PromQL has no many-to-many join, so nodes meet their pool's resources one resource at a time.
    for resource in resources:
        planned = (
            f'gpu_node:info * on (pool) group_left (resource) gpu_pool:slots_per_node:planned{{resource="{resource}"}}'
        )
        yield Recording("gpu_node:slots:planned", planned, {"resource": resource})
    # A pod that has ended keeps its requests, but not its slots. Slots that only an init container asks for are missed.
    held = f"""
        max by (node, namespace, pod, container, resource) (kube_pod_container_resource_requests{{{GPU_RESOURCES}}})
        and on (namespace, pod) kube_pod_status_phase{{phase=~"Pending|Running"}} == 1
    """
    yield Recording("gpu_container:slots:sum", with_pool(held))
    none = "gpu_pool:slots_per_node:planned * 0"
    yield Recording("gpu_pool:slots:sum", f"sum by (pool, resource) (gpu_node:slots:sum) or {none}")
    yield Recording("gpu_pool:slots_used:sum", f"sum by (pool, resource) (gpu_container:slots:sum) or {none}")
    yield Recording(
        "gpu_pool:slots_free:sum",
        f"""
        sum by (pool, resource) (
          clamp_min(
            gpu_node:slots:sum - sum by (node, pool, sharing, resource) (gpu_container:slots:sum)
            or gpu_node:slots:sum,
            0)
          and on (node) gpu_node:ready
          unless on (node) kube_node_spec_unschedulable == 1
        ) or {none}
        """,
    )


def _devices() -> Iterator[Recording]:
    engine = from_dcgm("DCGM_FI_PROF_GR_ENGINE_ACTIVE", by=DEVICE)
    # Profiling counters are missing on some GPUs, and pause while a profiler runs.
    classic = from_dcgm('DCGM_FI_DEV_GPU_UTIL{pod="", GPU_I_ID=""}', by=DEVICE)
    yield Recording("gpu_device:busy:ratio", f"{engine} or {classic} / 100")
    used = from_dcgm('DCGM_FI_DEV_FB_USED{pod=""}', by=DEVICE)
    yield Recording("gpu_device:memory_used:bytes", f"{used} * {MIB}")
    free = from_dcgm("DCGM_FI_DEV_FB_FREE", by=DEVICE)
    yield Recording("gpu_device:memory_total:bytes", f"gpu_device:memory_used:bytes + {free} * {MIB}")


def _gpus() -> Iterator[Recording]:
    busy_slices = " or ".join(f'gpu_device:busy:ratio{{profile=~"{n}g[.].+"}} * {n}' for n in MIG_COMPUTE_SLICES)
    yield Recording(
        "gpu:busy:ratio",
        f"""
        sum by ({GPU}) ({busy_slices}) / on (pool) group_left () gpu_pool:compute_slices:planned
        or gpu_device:busy:ratio{{gpu_instance=""}}
        """,
    )
    yield Recording("gpu:memory_used:bytes", f"sum by ({GPU}) (gpu_device:memory_used:bytes)")
    yield Recording("gpu:memory_total:bytes", f"sum by ({GPU}) (gpu_device:memory_total:bytes)")
    yield Recording("gpu:power:watts", from_dcgm("DCGM_FI_DEV_POWER_USAGE", by=GPU))
    yield Recording("gpu:temperature:celsius", from_dcgm("DCGM_FI_DEV_GPU_TEMP", by=GPU))
    yield Recording("gpu:thermal_throttling:ratio", from_dcgm("rate(DCGM_FI_DEV_THERMAL_VIOLATION[5m]) / 1e9", by=GPU))
    # One small MIG instance at work keeps its GPU from being idle.
    yield Recording(
        "gpu:idle:bool",
        f"""
        max by ({GPU}) (avg_over_time(gpu_device:busy:ratio[10m]) and gpu_device:busy:ratio) < bool {IDLE_BELOW}
        """,
    )


def _per_container(expression: str) -> str:
    """The exporter measures pods. Where two containers of one share a device, the figure stays with the pod."""
    pod = f"{DEVICE}, namespace, pod"
    containers = from_dcgm(expression, by=f"{pod}, container")
    return f"""
        {containers} and on ({pod}) count by ({pod}) ({containers}) == 1
        or on ({pod}) max by ({pod}) ({containers})
    """


def _containers() -> Iterator[Recording]:
    memory = _per_container('DCGM_FI_DEV_FB_USED{pod!=""}')
    yield Recording("gpu_container:memory_used:bytes", f"({memory}) * {MIB}")
    # MPS charges all work to its server, and nothing tells the pods on one MIG instance apart: both stay absent.
    alone = f"""
        gpu_container:memory_used:bytes{{sharing=~"whole|mig"}} * 0 + 1
        and on ({DEVICE}) count by ({DEVICE}) (gpu_container:memory_used:bytes) == 1
    """
    # One sample of a time-sliced pod is mostly noise.
    averaged = _per_container('avg_over_time(DCGM_FI_DEV_GPU_UTIL{pod!=""}[5m]) and DCGM_FI_DEV_GPU_UTIL')
    yield Recording(
        "gpu_container:busy:ratio",
        f"""
        ({alone}) * on ({DEVICE}) group_left () gpu_device:busy:ratio
        or (({averaged}) / 100 and on (node) gpu_node:info{{sharing="time-slicing"}})
        """,
    )


def _costs() -> Iterator[Recording]:
    """The namespaces and `unrequested_cost` add up to a pool's cost. `idle_cost` is another view of the same money."""
    yield Recording("gpu_pool:cost:usd_per_hour", "gpu_pool:nodes:count * gpu_pool:usd_per_node_hour:planned")
    price = "on (pool) group_left () (gpu_pool:usd_per_node_hour:planned / gpu_pool:gpus_per_node:planned)"
    yield Recording(
        "gpu_namespace:cost:usd_per_hour",
        f"""
        sum by (namespace, pool) (
          gpu_container:slots:sum * on (pool, resource) group_left () gpu_pool:gpus_per_slot:planned
        ) * {price}
        """,
    )
    yield Recording(
        "gpu_pool:unrequested_cost:usd_per_hour",
        """
        clamp_min(gpu_pool:cost:usd_per_hour - sum by (pool) (gpu_namespace:cost:usd_per_hour), 0)
        or gpu_pool:cost:usd_per_hour
        """,
    )
    yield Recording(
        "gpu_pool:idle_cost:usd_per_hour", f"sum by (pool) (gpu:idle:bool) * {price} or gpu_pool:cost:usd_per_hour == 0"
    )


def _fabric() -> Iterator[Recording]:
    for counter in EFA_ERROR_COUNTERS:
        errors = f"sum by (node, device) (rate(efa_{counter}_total[5m]))"
        yield Recording("efa_device:errors:rate5m", with_pool(errors), {"counter": counter})
    retransmitted = """
        sum by (node, device) (rate(efa_retrans_pkts_total[5m]))
        / (sum by (node, device) (rate(efa_tx_pkts_total[5m])) > 0)
    """
    yield Recording("efa_device:retransmitted:ratio", with_pool(retransmitted))
