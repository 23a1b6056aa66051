"""Alerts. Each has an entry in docs/runbook.md under its name.

Each also has a `Case` in tests/observability/test_alerts.py: a cluster that fires it, and one just short of that.
"""

from dataclasses import dataclass
from typing import Any

from eks_gpu.core.names import EFA_RESOURCE, MIG_STATE_LABEL
from eks_gpu.core.versions import GPU_OPERATOR
from eks_gpu.observability.promql import GPU, GPU_RESOURCES, from_dcgm, one_line, sanitized, with_pool
from eks_gpu.plan.serving.load import TRTLLM_REQUESTS, VLLM_FIRST_TOKEN, VLLM_WHOLE_REQUEST, Load
from eks_gpu.spec.monitoring import Severity

RUNBOOK = "docs/runbook.md"

# The codes that NVIDIA's device plugin puts down to the application. For any other it withdraws the GPU.
APPLICATION_XIDS = (13, 31, 43, 45, 68, 109)


@dataclass(frozen=True)
class Alert:
    name: str
    severity: Severity
    expression: str
    minutes: int  # how long the expression must hold
    summary: str
    description: str

    def as_rule(self, runbook_url: str | None) -> dict[str, Any]:
        anchor = f"#{self.name.lower()}"
        runbook = {"runbook_url": runbook_url + anchor} if runbook_url else {"runbook": RUNBOOK + anchor}
        return {
            "alert": self.name,
            "expr": one_line(self.expression),
            **({"for": f"{self.minutes}m"} if self.minutes else {}),
            "labels": {"severity": self.severity.value},
            "annotations": {"summary": self.summary, "description": self.description, **runbook},
        }


_NODE = "{{ $labels.node }} (pool {{ $labels.pool }})"
_GPU = "GPU {{ $labels.gpu }} of " + _NODE
_MODEL = "Model {{ $labels.model }} of {{ $labels.namespace }}/{{ $labels.service }}"
_SERIOUS_XID = f'xid!="", xid!~"{"|".join(map(str, APPLICATION_XIDS))}"'

HARDWARE = (
    Alert(
        "GpuXidError",
        Severity.CRITICAL,
        from_dcgm(f"max_over_time(DCGM_EXP_XID_ERRORS_COUNT{{{_SERIOUS_XID}}}[1h])", by=f"{GPU}, xid") + " > 0",
        0,
        "The driver reported a GPU fault that no application caused.",
        _GPU + " reported XID {{ $labels.xid }} in the last hour.",
    ),
    Alert(
        "GpuUncorrectableMemoryErrors",
        Severity.CRITICAL,
        from_dcgm("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", by=GPU) + " > 0",
        0,
        "A GPU's memory had errors that ECC could not correct.",
        _GPU + " has had {{ $value }} since its driver loaded.",
    ),
    Alert(
        "GpuRowRemapFailed",
        Severity.CRITICAL,
        from_dcgm("DCGM_FI_DEV_ROW_REMAP_FAILURE", by=GPU) + " > 0",
        0,
        "A GPU could not replace a bad row of its memory.",
        _GPU + " is failing for good. Replace the node.",
    ),
    Alert(
        "GpuThermalThrottling",
        Severity.WARNING,
        "gpu:thermal_throttling:ratio > 0.1",
        10,
        "Heat is slowing a GPU down.",
        _GPU + " is throttled {{ $value | humanizePercentage }} of the time.",
    ),
)

NODES = (
    Alert(
        "GpuNodeSlotsMissing",
        Severity.WARNING,
        # A resource that was never advertised has no series, so the comparison starts from the plan.
        """
        (gpu_node:slots:planned - gpu_node:slots:sum or gpu_node:slots:planned) > 0
        and on (node) gpu_node:ready
        """,
        15,
        "A node offers fewer GPU slots than planned.",
        _NODE + " lacks {{ $value }} of its {{ $labels.resource }} slots.",
    ),
    Alert(
        "GpuMigLayoutFailed",
        Severity.CRITICAL,
        with_pool(f'max by (node) (kube_node_labels{{label_{sanitized(MIG_STATE_LABEL)}="failed"}})'),
        5,
        "A node's GPUs could not be divided into MIG instances.",
        _NODE + " is paid for and takes no pods.",
    ),
    Alert(
        "GpuExporterDown",
        Severity.WARNING,
        # Unlike `up`, this also sees an exporter that was never started or that reports no GPU.
        "gpu_node:ready unless on (node) gpu_device:memory_used:bytes",
        15,
        "dcgm-exporter reports nothing for a node.",
        "No alert can see the GPUs of " + _NODE + ".",
    ),
    Alert(
        "GpuNodeExporterDown",
        Severity.WARNING,
        with_pool(
            """
            min by (node, job) (
              up{job=~"gpu-process-exporter|efa-exporter"} == 0
              or gpu_process_exporter_nvml_up == 0
              or gpu_process_exporter_gpu_up == 0
            )
            """
        )
        + " and on (node) gpu_node:ready",
        15,
        "The GPU process exporter or the EFA exporter is failing on a node.",
        "{{ $labels.job }} on " + _NODE + " does not answer, or cannot read a GPU.",
    ),
)

FABRIC = (
    Alert(
        "EfaDevicesMissing",
        Severity.WARNING,
        f"""
        gpu_node:ready * on (pool) group_left () gpu_pool:efa_per_node:planned
        - on (node) group_left () (
          max by (node) (kube_node_status_allocatable{{resource="{sanitized(EFA_RESOURCE)}"}})
          or max by (node) (gpu_node:ready) * 0
        ) > 0
        """,
        15,
        "A node offers fewer EFA devices than planned.",
        _NODE + " lacks {{ $value }} of its EFA devices.",
    ),
    Alert(
        "EfaErrors",
        Severity.WARNING,
        "efa_device:errors:rate5m > 0.1",
        10,
        "An EFA device keeps dropping packets or failing requests.",
        "{{ $labels.device }} of " + _NODE + ' counts {{ printf "%.2f" $value }} {{ $labels.counter }} a second.',
    ),
    Alert(
        "EfaRetransmissions",
        Severity.WARNING,
        "efa_device:retransmitted:ratio > 0.01 and on (node, device) rate(efa_tx_pkts_total[5m]) > 1000",
        15,
        "An EFA device sends many packets twice.",
        "{{ $labels.device }} of " + _NODE + " retransmits {{ $value | humanizePercentage }} of its packets.",
    ),
)

CAPACITY = (
    Alert(
        "GpuPodsPending",
        Severity.WARNING,
        f"""
        count by (namespace, resource) (
          max by (namespace, pod, resource) (kube_pod_container_resource_requests{{{GPU_RESOURCES}, node=""}}) > 0
          and on (namespace, pod) kube_pod_status_phase{{phase="Pending"}} == 1
          and on (namespace, pod) time() - kube_pod_created > 20 * 60
        )
        """,
        5,
        "Pods have waited for a GPU for longer than a node takes to start.",
        "{{ $value }} in {{ $labels.namespace }} found no node with {{ $labels.resource }} in over 20 minutes.",
    ),
    Alert(
        "GpuPoolAtMaximum",
        Severity.WARNING,
        # A pool of fixed size is always at its maximum.
        """
        gpu_pool:nodes:count >= (gpu_pool:max_nodes:planned > gpu_pool:min_nodes:planned)
        and on (pool) gpu_pool:slots_free:sum == 0
        """,
        30,
        "A pool is full and may not grow.",
        "Pool {{ $labels.pool }} has run out of slots at its maximum of {{ $value }} nodes.",
    ),
    Alert(
        "GpuPoolBelowMinimum",
        Severity.WARNING,
        # Without kube-state-metrics every pool would seem empty.
        """
        gpu_pool:min_nodes:planned - (count by (pool) (gpu_node:ready) or gpu_pool:min_nodes:planned * 0) > 0
        and on () kube_node_status_condition
        """,
        30,
        "A pool has fewer ready nodes than its minimum.",
        "Pool {{ $labels.pool }} is {{ $value }} short.",
    ),
    Alert(
        "GpuSharedMemoryNearlyFull",
        Severity.WARNING,
        # MPS caps each client, and a pod that is alone on its device harms no other.
        """
        gpu_device:memory_used:bytes{sharing=~"time-slicing|mig"} / gpu_device:memory_total:bytes > 0.9
        and on (pool) gpu_pool:pods_per_device:planned > 1
        """,
        10,
        "A time-sliced GPU is nearly out of memory, and any of its pods may be the one to fail.",
        _GPU + " is {{ $value | humanizePercentage }} full.",
    ),
    Alert(
        "GpuIdle",
        Severity.WARNING,
        "gpu:idle:bool == 1",
        180,
        "A GPU that is paid for has been idle for three hours.",
        _GPU + " does next to no work.",
    ),
    Alert(
        "GpuUsedWithoutRequest",
        Severity.WARNING,
        with_pool(
            f"""
            sum by (node, namespace, pod, container) (
              gpu_process_memory_bytes{{pod!="", namespace!="{GPU_OPERATOR.namespace}"}}
            ) > 0
            unless on (namespace, pod, container) kube_pod_container_resource_requests{{{GPU_RESOURCES}}} > 0
            """
        ),
        10,
        "A container uses a GPU that it did not request.",
        "{{ $labels.namespace }}/{{ $labels.pod }} holds {{ $value | humanize1024 }}B on " + _NODE + ".",
    ),
)


def _per_model(metric: str) -> str:
    return f"sum by (namespace, service, model) (rate({metric}[5m]))"


_SUCCESSES = _per_model("nv_inference_request_success")
_FAILURES = _per_model('nv_inference_request_failure{reason!="CANCELED"}')
_PER_POD = Load("", "5m")
# Triton counts these among its successes.
_NEVER_STARTED = f"(sum without (pod) {_PER_POD.never_started_in_vllm} or {_SUCCESSES} * 0)"
_STARTED = _per_model(f"{VLLM_FIRST_TOKEN}_count")


def _in_trtllm(state: str) -> str:
    return f'sum by ({_PER_POD.by}) ({TRTLLM_REQUESTS}{{request_type="{state}"}})'


TRITON = (
    Alert(
        "TritonErrors",
        Severity.CRITICAL,
        f"({_FAILURES} + {_NEVER_STARTED}) / ({_FAILURES} + {_SUCCESSES}) > 0.05",
        10,
        "A model fails many of its requests.",
        _MODEL + " fails {{ $value | humanizePercentage }} of them.",
    ),
    Alert(
        "TritonQueueing",
        Severity.WARNING,
        f"{_per_model('nv_inference_queue_duration_us')} / 1e6 / ({_SUCCESSES} > 0) > 0.5",
        10,
        "Requests wait long before a model starts on them.",
        _MODEL + " keeps them waiting for {{ $value | humanizeDuration }} on average.",
    ),
    Alert(
        "TritonStalled",
        Severity.CRITICAL,
        # The other counters move only when a request ends, so they cannot show a hang.
        f"""
        (sum by ({_PER_POD.by}) (nv_inference_pending_request_count) > 0 or {_in_trtllm("active")} > 0)
        and {_PER_POD.rate("nv_inference_request_success")} == 0
        """,
        10,
        "A model has requests waiting and completes none.",
        _MODEL + " has {{ $value }} waiting in {{ $labels.pod }}.",
    ),
    Alert(
        "TritonNoReadyReplica",
        Severity.CRITICAL,
        # A new service must first get a node, an image and its models.
        """
        max by (namespace, deployment) (kube_deployment_status_replicas_available) == 0
        and on (namespace, deployment) kube_deployment_labels{label_app_kubernetes_io_name="triton"}
        and on (namespace, deployment) kube_deployment_spec_replicas > 0
        and on (namespace, deployment) time() - kube_deployment_created > 30 * 60
        """,
        5,
        "A Triton service cannot answer.",
        "{{ $labels.namespace }}/{{ $labels.deployment }} has no ready replica.",
    ),
)

# These engines queue requests themselves, out of Triton's sight.
LLM_ENGINES = (
    Alert(
        "VllmStalled",
        Severity.CRITICAL,
        # One dead engine among many pods fails too few of the service's requests for TritonErrors.
        f"""
        {_PER_POD.rate("nv_inference_request_success")} > 0
        and {_PER_POD.rate(f"{VLLM_FIRST_TOKEN}_count")} == 0
        and {_PER_POD.rate("vllm:generation_tokens_total")} == 0
        """,
        10,
        "A vLLM engine is sent requests and produces no token.",
        _MODEL + " answers nothing in {{ $labels.pod }}.",
    ),
    Alert(
        "VllmRepliesUnfinished",
        Severity.WARNING,
        # A failure midway looks like a client's cancelling, of which some is normal.
        f"1 - {_per_model(f'{VLLM_WHOLE_REQUEST}_count')} / ({_STARTED} > 0) > 0.25",
        10,
        "Many of vLLM's replies fail or are cancelled after their first token.",
        _MODEL + " leaves {{ $value | humanizePercentage }} of them unfinished.",
    ),
    Alert(
        "VllmQueueing",
        Severity.WARNING,
        f"{_per_model(f'{VLLM_FIRST_TOKEN}_sum')} / ({_STARTED} > 0) > 5",
        10,
        "Requests wait long for vLLM's first token.",
        _MODEL + " takes {{ $value | humanizeDuration }} on average.",
    ),
    Alert(
        "TrtllmQueueing",
        Severity.WARNING,
        # The gauges keep their last values while the engine is idle.
        f"{_in_trtllm('waiting')} > 0 and {_in_trtllm('active')} > 0",
        10,
        "A TensorRT-LLM engine always has requests that wait for room.",
        _MODEL + " has {{ $value }} waiting in {{ $labels.pod }}.",
    ),
)

# Loaded only where a CPU pool has a minimum.
CPU_POOL_BELOW_MINIMUM = Alert(
    "CpuPoolBelowMinimum",
    Severity.WARNING,
    """
    cpu_pool:min_nodes:planned - (count by (pool) (cpu_node:ready) or cpu_pool:min_nodes:planned * 0) > 0
    and on () kube_node_status_condition
    """,
    30,
    "A CPU pool has fewer ready nodes than its minimum.",
    "Pool {{ $labels.pool }} is {{ $value }} short.",
)

ALERTS = (*HARDWARE, *NODES, *FABRIC, *CAPACITY, *TRITON, *LLM_ENGINES)
