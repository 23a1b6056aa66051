"""Every alert under promtool, on both sides of its threshold and of its delay."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from eks_gpu.observability.alerts import ALERTS, CPU_POOL_BELOW_MINIMUM
from eks_gpu.observability.karpenter_alerts import karpenter_alerts
from eks_gpu.observability.rules import cpu_pool_groups, karpenter_groups
from eks_gpu.spec.pool import CpuPoolSpec
from tests.support.gpu_series import (
    EFA,
    GPU,
    LARGE_MIG,
    SMALL_MIG,
    Cluster,
    Rising,
    Tenant,
    Until,
    groups,
    healthy_fleet,
)
from tests.support.prometheus_tools import run_rule_tests
from tests.support.promql import needed_for

RUNBOOK = Path(__file__).parents[2] / "docs/runbook.md"
EVERY_ALERT = (*ALERTS, CPU_POOL_BELOW_MINIMUM, *karpenter_alerts(["p"]))
TWO_PODS = [Tenant("a"), Tenant("b")]
BLOCK = {"capacityBlock": "cr-0123456789abcdef0", "start": "2020-01-01T11:30:00Z", "end": "2099-01-01T11:30:00Z"}


@dataclass
class Case:
    """`fault` fires once, at `minute` and not a minute earlier. A rate needs its first minute to exist."""

    severity: str
    minute: int
    labels: dict
    description: str
    fault: Cluster
    harmless: list
    pools: dict = field(default_factory=dict)


def node(pool="sliced", **keys):
    return Cluster().node("n", pool, **keys)


def on_node(pool="sliced", sharing="time-slicing", **more):
    return {"node": "n", "pool": pool, "sharing": sharing, **more}


def on_gpu(**more):
    return on_node(gpu="0", uuid="GPU-n-0", model="NVIDIA", **more)


def shared_gpu(**fields):
    return node().device("n", tenants=TWO_PODS, **fields)


def xid(code, values="_ _ 1 1 stale", **node_keys):
    cluster = node(**node_keys).device("n")
    return cluster.add("DCGM_EXP_XID_ERRORS_COUNT", values, xid=code, **cluster.device_labels("n"))


def full_pool(pool, nodes, slots):
    cluster = Cluster()
    for index in range(nodes):
        cluster.node(f"n{index}", pool).pod(f"p{index}", f"n{index}", slots=slots)
    return cluster


MODEL = {"namespace": "inference", "service": "embedder", "model": "bert"}
LLAMA, ENGINE = MODEL | {"model": "llama"}, MODEL | {"model": "engine", "pod": "embedder-0"}
IN_A_LONG_REPLY = Cluster.model_labels(model="llama")
CASES = {
    "GpuXidError": Case(
        "critical", 2, on_gpu(xid="79"), "GPU 0 of n (pool sliced) reported XID 79 in the last hour.",
        xid(79), [shared_gpu(), *(xid(code) for code in (13, 31, 43, 45, 68, 109))],
    ),
    "GpuUncorrectableMemoryErrors": Case(
        "critical", 2, on_gpu(), "GPU 0 of n (pool sliced) has had 1 since its driver loaded.",
        shared_gpu(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL="0 0 1"), [shared_gpu(DCGM_FI_DEV_ECC_SBE_VOL_TOTAL=40)],
    ),
    "GpuRowRemapFailed": Case(
        "critical", 2, on_gpu(), "GPU 0 of n (pool sliced) is failing for good. Replace the node.",
        shared_gpu(DCGM_FI_DEV_ROW_REMAP_FAILURE="0 0 1"), [shared_gpu()],
    ),
    # A five-minute rate is a fifth of the true one after one minute, and passes 10/11 of it after five.
    "GpuThermalThrottling": Case(
        "warning", 15, on_gpu(), "GPU 0 of n (pool sliced) is throttled 11% of the time.",
        shared_gpu(DCGM_FI_DEV_THERMAL_VIOLATION=Rising(0.11e9)),
        [shared_gpu(DCGM_FI_DEV_THERMAL_VIOLATION=Rising(0.09e9))],
    ),
    "GpuNodeSlotsMissing": Case(
        "warning", 15, on_node(resource=GPU), "n (pool sliced) lacks 1 of its nvidia_com_gpu slots.",
        node(offers={GPU: 3}), [node(), node("mig"), node(offers={}, ready=False)],
    ),
    "GpuNodeSlotsMissing-never-advertised": Case(
        "warning", 15, on_node("mig", "mig", resource=SMALL_MIG),
        "n (pool mig) lacks 32 of its nvidia_com_mig_1g_5gb slots.",
        node("mig", offers={LARGE_MIG: 8}), [],
    ),
    "GpuMigLayoutFailed": Case(
        "critical", 5, on_node("mig", "mig"), "n (pool mig) is paid for and takes no pods.",
        node("mig", mig_state="failed"), [node("mig"), node("mig", mig_state="pending")],
    ),
    "GpuExporterDown": Case(
        "warning", 15, on_node(), "No alert can see the GPUs of n (pool sliced).",
        node(), [shared_gpu(), node(ready=False), Cluster().system_node()],
    ),
    "GpuNodeExporterDown": Case(
        "warning", 15, on_node(job="efa-exporter"),
        "efa-exporter on n (pool sliced) does not answer, or cannot read a GPU.",
        node().add("up", 0, job="efa-exporter", node="n"),
        [node().add("up", 1, job="efa-exporter", node="n"), node().add("up", 0, job="other", node="n")],
    ),
    "GpuNodeExporterDown-one-gpu": Case(
        "warning", 15, on_node(job="gpu-process-exporter"),
        "gpu-process-exporter on n (pool sliced) does not answer, or cannot read a GPU.",
        node().add("gpu_process_exporter_gpu_up", 0, job="gpu-process-exporter", node="n", gpu=3),
        [node().add("gpu_process_exporter_gpu_up", 1, job="gpu-process-exporter", node="n", gpu=3)],
    ),
    "EfaDevicesMissing": Case(
        "warning", 15, on_node("train", "whole"), "n (pool train) lacks 1 of its EFA devices.",
        node("train", offers={EFA: 3}), [node("train"), node("whole"), node("train", offers={}, ready=False)],
    ),
    "EfaDevicesMissing-never-advertised": Case(
        "warning", 15, on_node("train", "whole"), "n (pool train) lacks 4 of its EFA devices.",
        node("train", offers={GPU: 8}), [],
    ),
    "EfaErrors": Case(
        "warning", 15, on_node("train", "whole", device="rdmap16s27", counter="rx_drops"),
        "rdmap16s27 of n (pool train) counts 0.11 rx_drops a second.",
        node("train").efa("n", rx_drops=0.11), [node("train").efa("n", rx_drops=0.09)],
    ),
    "EfaRetransmissions": Case(
        "warning", 16, on_node("train", "whole", device="rdmap16s27"),
        "rdmap16s27 of n (pool train) retransmits 1.1% of its packets.",
        node("train").efa("n", tx_pkts=1e5, retrans_pkts=1100),
        [node("train").efa("n", tx_pkts=1e5, retrans_pkts=900), node("train").efa("n", tx_pkts=900, retrans_pkts=90)],
    ),
    "GpuPodsPending": Case(
        "warning", 26, {"namespace": "inference", "resource": GPU},
        "2 in inference found no node with nvidia_com_gpu in over 20 minutes.",
        Cluster().pod("a", "", phase="Pending").pod("b", "", slots=4, phase="Pending"),
        [Cluster().pod("pulling", "n", phase="Pending"), Cluster().pod("no-gpu", "", "memory", phase="Pending")],
    ),
    "GpuPoolAtMaximum-karpenter": Case(
        "warning", 30, {"pool": "sliced"}, "Pool sliced has run out of slots at its maximum of 2 nodes.",
        full_pool("sliced", 2, 4), [], {"sliced": {"provisioner": "karpenter", "capacity": ["spot", "on-demand"]}},
    ),
    "GpuPoolAtMaximum": Case(
        "warning", 30, {"pool": "sliced"}, "Pool sliced has run out of slots at its maximum of 2 nodes.",
        full_pool("sliced", nodes=2, slots=4),
        [full_pool("sliced", 1, 4), full_pool("sliced", 2, 3), full_pool("whole", 2, 4), full_pool("train", 2, 8)],
        pools={"whole": {"nodes": 2}, "train": {"capacity": BLOCK}},
    ),
    "GpuPoolBelowMinimum": Case(
        "warning", 30, {"pool": "sliced"}, "Pool sliced is 1 short.",
        node(ready=False), [node(), Cluster()],
        pools={"sliced": {"nodes": {"min": 1, "max": 2}}, "train": {"capacity": BLOCK}},
    ),
    "GpuSharedMemoryNearlyFull": Case(
        "warning", 10, on_gpu(), "GPU 0 of n (pool sliced) is 91% full.",
        shared_gpu(gib=18.2),
        [
            shared_gpu(gib=17.8),
            *(node(pool).device("n", gib=19.9) for pool in ("whole", "mps")),
            node("mig").device("n", mig=(1, "3g.20gb"), gib=19.9),
        ],
    ),
    "GpuSharedMemoryNearlyFull-mig": Case(
        "warning", 10, on_gpu(pool="sliced-mig", sharing="mig", gpu_instance="1", profile="3g.20gb"),
        "GPU 0 of n (pool sliced-mig) is 91% full.",
        node("sliced-mig").device("n", mig=(1, "3g.20gb"), gib=18.2), [],
    ),
    "GpuIdle": Case(
        "warning", 180, on_gpu(), "GPU 0 of n (pool sliced) does next to no work.",
        shared_gpu(busy=0.04), [shared_gpu(busy=0.06)],
    ),
    "GpuUsedWithoutRequest": Case(
        "warning", 10, on_node(namespace="inference", pod="thief", container="main"),
        "inference/thief holds 2GiB on n (pool sliced).",
        node().pod("thief", "n", "memory").process("n", "thief", 1).process("n", "thief", 1, pid=8),
        [
            node().pod("a", "n").process("n", "a"),
            node().process("n", "ended", 0).process("n", None).process("n", "mps-daemon", namespace="gpu-operator"),
        ],
    ),
    "TritonErrors": Case(
        "critical", 11, MODEL, "Model bert of inference/embedder fails 6% of them.",
        Cluster().triton(successes=94, failures={"BACKEND": 4, "REJECTED": 2}),
        [Cluster().triton(successes=96, failures={"BACKEND": 4, "CANCELED": 50}), Cluster().triton(successes=0)],
    ),
    "TritonQueueing": Case(
        "warning", 11, MODEL, "Model bert of inference/embedder keeps them waiting for 550ms on average.",
        Cluster().triton(queue_seconds=0.55), [Cluster().triton(queue_seconds=0.45), Cluster().triton(successes=0)],
    ),
    "TritonStalled": Case(
        "critical", 11, MODEL | {"pod": "stuck"}, "Model bert of inference/embedder has 3 waiting in stuck.",
        Cluster().triton().triton(pod="stuck", successes=0, pending=3),
        [Cluster().triton(successes=0.1, pending=3), Cluster().triton(successes=0)],
    ),
    "TritonErrors-vllm": Case(
        "critical", 11, LLAMA, "Model llama of inference/embedder fails 6% of them.",
        Cluster().vllm(sent=50).vllm(pod="other", sent=50, started=44),
        [
            Cluster().vllm(sent=100, started=96, finished=50),
            Cluster().vllm(sent=0),
            Cluster().vllm().triton(pod="without-the-metrics", model="llama"),
        ],
    ),
    "TritonStalled-trtllm": Case(
        "critical", 11, ENGINE, "Model engine of inference/embedder has 4 waiting in embedder-0.",
        Cluster().trtllm(successes=0), [Cluster().trtllm(), Cluster().trtllm(successes=0, active=0, waiting=1)],
    ),
    "VllmStalled": Case(
        "critical", 11, LLAMA | {"pod": "dead"}, "Model llama of inference/embedder answers nothing in dead.",
        Cluster().vllm(sent=100).vllm(pod="dead", sent=1, started=0),
        [
            Cluster().vllm(sent=0),
            Cluster().vllm(started=0).add("vllm:generation_tokens_total", Rising(9), **IN_A_LONG_REPLY),
            Cluster().triton(),
        ],
    ),
    "VllmRepliesUnfinished": Case(
        "warning", 11, LLAMA, "Model llama of inference/embedder leaves 26% of them unfinished.",
        Cluster().vllm(sent=100, finished=74), [Cluster().vllm(sent=100, finished=76), Cluster().vllm(started=0)],
    ),
    "VllmQueueing": Case(
        "warning", 11, LLAMA, "Model llama of inference/embedder takes 5.5s on average.",
        Cluster().vllm(wait_seconds=5.5), [Cluster().vllm(wait_seconds=4.5, reply_seconds=60), Cluster().vllm(sent=0)],
    ),
    "TrtllmQueueing": Case(
        "warning", 10, ENGINE, "Model engine of inference/embedder has 7 waiting in embedder-0.",
        Cluster().trtllm(waiting=7), [Cluster().trtllm(active=64), Cluster().trtllm(active=0, waiting=1)],
    ),
    "TritonNoReadyReplica": Case(
        "critical", 5, {"namespace": "inference", "deployment": "embedder"}, "inference/embedder has no ready replica.",
        Cluster().deployment(ready=0),
        [
            Cluster().deployment(wanted=3, ready=1),
            Cluster().deployment(wanted=0, ready=0),
            Cluster().deployment(ready=0, app="other"),
            Cluster().deployment(ready=0, age_minutes=15),
        ],
    ),
}  # fmt: skip


def firing(cluster, name, expected_by_minute):
    return {
        "input_series": cluster.input_series(max(expected_by_minute)),
        "alert_rule_test": [
            {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": expected}
            for minute, expected in expected_by_minute.items()
        ],
    }


def expected_alert(name, case):
    summary = next(alert.summary for alert in EVERY_ALERT if alert.name == name)
    annotations = {"summary": summary, "description": case.description, "runbook": f"docs/runbook.md#{name.lower()}"}
    return [{"exp_labels": {"severity": case.severity, **case.labels}, "exp_annotations": annotations}]


@pytest.mark.sandbox
@pytest.mark.parametrize("key", CASES)
def test_alert(key, tmp_path):
    name, case = key.partition("-")[0], CASES[key]
    tests = [firing(case.fault, name, {case.minute - 1: [], case.minute: expected_alert(name, case)})]
    tests += [firing(cluster, name, {case.minute: [], case.minute + 10: []}) for cluster in case.harmless]
    run_rule_tests(tmp_path, needed_for({name}, groups(**case.pools)), tests)


@pytest.mark.sandbox
def test_an_xid_fires_for_an_hour_or_until_its_node_is_gone(tmp_path):
    name = "GpuXidError"
    fires = expected_alert(name, CASES[name])
    tests = [
        firing(xid(79), name, {60: fires, 65: []}),
        firing(xid(79, exists=Until(10, 1)), name, {10: fires, 12: []}),
    ]
    run_rule_tests(tmp_path, needed_for({name}, groups()), tests)


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "cluster", [healthy_fleet(), Cluster().system_node(), Cluster()], ids=["busy", "zero", "blind"]
)
def test_nothing_fires_or_even_starts_to(cluster, tmp_path):
    nothing = {"expr": "count_over_time(ALERTS[1h])", "eval_time": "25m", "exp_samples": []}
    run_rule_tests(tmp_path, groups(), [{"input_series": cluster.input_series(25), "promql_expr_test": [nothing]}])


@pytest.mark.sandbox
def test_a_cpu_pool_below_its_minimum(tmp_path):
    def with_nodes(*ready):
        cluster = Cluster().system_node()
        for index, is_ready in enumerate(ready):
            cluster.state("kube_node_labels", 1, node=f"n{index}", label_eks_gpu_pool="db")
            cluster.state("kube_node_status_condition", is_ready, node=f"n{index}", condition="Ready", status="true")
        return cluster

    def short(by):
        case = Case("warning", 30, {"pool": "db"}, f"Pool db is {by} short.", Cluster(), [])
        return {29: [], 30: expected_alert(name, case)}

    name, idle = "CpuPoolBelowMinimum", {"batch": CpuPoolSpec(instance_type="c7g.large")}
    assert cpu_pool_groups(idle) == []
    tests = [firing(with_nodes(1, 0), name, short(1)), firing(with_nodes(), name, short(2))]
    tests += [firing(cluster, name, {40: []}) for cluster in (with_nodes(1, 1), Cluster())]
    run_rule_tests(tmp_path, cpu_pool_groups(idle | {"db": CpuPoolSpec(instance_type="r7i.large", nodes=2)}), tests)


KARPENTER_POOLS = {
    "batch-jobs": CpuPoolSpec(instance_type="c7g.large", provisioner="karpenter"),
    "db": CpuPoolSpec(instance_type="r7i.large"),
}


@pytest.mark.sandbox
def test_a_node_that_karpenter_never_initializes(tmp_path):
    def joined(pool="batch-jobs", exists=1, **progress):
        labels = {f"label_karpenter_sh_{step}": value for step, value in progress.items()}
        return Cluster().state("kube_node_labels", exists, node="n", label_eks_gpu_pool=pool, **labels)

    name, words = "KarpenterNodeNotInitialized", "n (pool batch-jobs) is paid for until you delete it."
    fires = expected_alert(name, Case("critical", 25, {"node": "n", "pool": "batch-jobs"}, words, Cluster(), []))
    harmless = [
        joined(registered="true", initialized="true"),
        joined(registered="true", exists=Until(20, 1)),
        joined(),  # a kube-state-metrics that does not export these labels
        joined("theirs", registered="true"),
    ]
    tests = [firing(joined(registered="true"), name, {24: [], 25: fires})]
    tests += [firing(cluster, name, {25: [], 40: []}) for cluster in harmless]
    run_rule_tests(tmp_path, karpenter_groups([], KARPENTER_POOLS), tests)


@pytest.mark.sandbox
def test_a_node_pool_that_fails(tmp_path):
    def having(kind, status, node_pool="batch-jobs-0a1b2c3d"):
        return Cluster().add("operator_nodepool_status_condition_count", 1, name=node_pool, type=kind, status=status)

    def fires(kind):
        words = f"The NodePool of batch-jobs fails its condition {kind}."
        return expected_alert(name, Case("warning", 15, {"pool": "batch-jobs", "type": kind}, words, Cluster(), []))

    name, kinds = "KarpenterPoolFailing", ("Ready", "NodeRegistrationHealthy")
    harmless = [having("Ready", "True"), having(kinds[1], "Unknown"), having("Ready", "False", "default")]
    tests = [firing(having(kind, "False"), name, {14: [], 15: fires(kind)}) for kind in kinds]
    tests += [firing(cluster, name, {30: []}) for cluster in harmless]
    run_rule_tests(tmp_path, karpenter_groups([], KARPENTER_POOLS), tests)
    assert karpenter_groups([], {"db": KARPENTER_POOLS["db"]}) == []


def test_every_alert_has_a_case_with_both_sides():
    assert {alert.name for alert in ALERTS} == {key.partition("-")[0] for key, case in CASES.items() if case.harmless}


def test_the_runbook_has_an_entry_for_every_alert_with_its_severity():
    entries = re.findall(r"^### (\w+)\n\n\*\*(\w+)\.\*\*", RUNBOOK.read_text(), re.MULTILINE)
    assert sorted(entries) == sorted((alert.name, alert.severity.capitalize()) for alert in EVERY_ALERT)


def test_alerts_link_to_a_published_runbook():
    annotations = ALERTS[0].as_rule("https://wiki.example.com/gpu")["annotations"]
    assert annotations["runbook_url"] == "https://wiki.example.com/gpu#gpuxiderror"
