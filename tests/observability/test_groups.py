"""The alert and the dashboard's series of a service across nodes, under promtool."""

import pytest

from eks_gpu.observability.dashboards.groups import counting_groups
from eks_gpu.observability.dashboards.triton import TRITON
from eks_gpu.observability.groups import NO_READY_GROUP, across_nodes_rules
from tests.support.gpu_series import Cluster
from tests.support.prometheus_tools import run_rule_tests

pytestmark = pytest.mark.sandbox

LEADERS = {"namespace": "inference", "statefulset": "chat-vllm-group"}


def series(*, wanted=1, ready=0, age_minutes=90, **names):
    cluster, names = Cluster(), LEADERS | names
    cluster.state("kube_statefulset_replicas", wanted, **names)
    cluster.state("kube_statefulset_status_replicas_ready", ready, **names)
    return cluster.state("kube_statefulset_created", -60 * age_minutes, **names).input_series(10)


def test_a_service_with_no_ready_leader_fires_and_shows(tmp_path):
    def fires(minute, *alerts):
        return {"alertname": NO_READY_GROUP.name, "eval_time": f"{minute}m", "exp_alerts": list(alerts)}

    annotations = {
        "summary": NO_READY_GROUP.summary,
        "description": "inference/chat-vllm-group has no ready group.",
        "runbook": "docs/runbook.md#tritonnoreadygroup",
    }
    alert = {"exp_labels": {"severity": "critical", **LEADERS}, "exp_annotations": annotations}
    workers = series(statefulset="chat-vllm-group-0")
    harmless = (series(wanted=3, ready=1), series(wanted=0), series(age_minutes=40), workers)
    (panel,) = (one for row in counting_groups(TRITON).rows.values() for one in row if one.title == "Replicas")
    shown = [
        {
            "expr": query.replace("$namespace", ".*").replace("$service", "embed|chat"),
            "eval_time": "1m",
            "exp_samples": [{"labels": '{namespace="inference", statefulset="chat-vllm-group"}', "value": value}],
        }
        for query, value in zip(list(panel.queries.values())[2:], (3, 1), strict=True)
    ]
    tests = [
        {"input_series": series(), "alert_rule_test": [fires(4), fires(5, alert)]},
        *({"input_series": one, "alert_rule_test": [fires(10)]} for one in harmless),
        {"input_series": [*harmless[0], *workers], "promql_expr_test": shown},
    ]
    run_rule_tests(tmp_path, across_nodes_rules(has_groups=True), tests)
