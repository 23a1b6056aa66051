"""The alerts on Kueue's series under promtool. tests/conformance/test_training.py has the real series."""

import pytest

from eks_gpu.observability.training import training_groups
from tests.support.gpu_series import Cluster, Until
from tests.support.prometheus_tools import run_rule_tests


def kueue(name, value, **labels):
    """As both of its pods report it."""
    cluster = Cluster()
    for pod in ("a", "b"):
        cluster.add(name, value, job="kueue", namespace="kueue-system", pod=pod, **labels)
    return cluster


def waiting(value):
    return kueue("kueue_pending_workloads", value, cluster_queue="vision", status="inadmissible")


def evicted(values, reason="PodsReadyTimeout"):
    return kueue("kueue_evicted_workloads_total", values, cluster_queue="vision", reason=reason)


# The alert, its series, and whether it fires at each of these minutes.
CASES = [
    ("TrainingJobsWaiting", waiting(3), {119: False, 120: True}),
    ("TrainingJobsWaiting", waiting("3+0x60 0 3+0x80"), {130: False}),
    ("TrainingJobsWaiting", waiting(0), {130: False}),
    ("TrainingJobNotStarting", evicted("_x9 1+0x200"), {5: False, 11: True, 65: True, 75: False}),
    ("TrainingJobNotStarting", evicted("1+0x99 2+0x100"), {95: False, 101: True, 165: False}),
    ("TrainingJobNotStarting", evicted("_x9 1+1x200", "Preempted"), {30: False}),
    ("KueueDown", kueue("up", 0), {9: False, 10: True}),
    ("KueueDown", kueue("up", Until(5, 1)), {15: False, 16: True}),
    ("KueueDown", kueue("up", 0).add("up", 1, job="kueue", pod="c"), {20: False}),
]


@pytest.mark.sandbox
def test_each_alert_on_both_sides_of_its_threshold_and_its_delay(tmp_path):
    def case(name, cluster, fires):
        count = f'count(ALERTS{{alertname="{name}", alertstate="firing", namespace=""}})'
        checks = [
            {"expr": count, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": 1}] if does else []}
            for minute, does in fires.items()
        ]
        return {"input_series": cluster.input_series(max(fires)), "promql_expr_test": checks}

    counted_once = {"labels": '{cluster_queue="vision"}', "value": 3}
    value = {"expr": training_groups()[0]["rules"][0]["expr"], "eval_time": "1m", "exp_samples": [counted_once]}
    tests = [*(case(*one) for one in CASES), {"input_series": waiting(3).input_series(1), "promql_expr_test": [value]}]
    run_rule_tests(tmp_path, training_groups(), tests)
