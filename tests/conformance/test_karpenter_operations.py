"""doctor, verify, the alerts and the permissions, beside the real Karpenter, kube-state-metrics and Prometheus.

The tests share one stack, in this order, and the last takes it down.
"""

import json

import pytest

from eks_gpu_sandbox.kube.api import dig
from eks_gpu_sandbox.monitoring.prometheus import query
from eks_gpu_sandbox.nodes.node_pools import NODE_POOL
from tests.conformance.karpenter_pools import Pools
from tests.support.cluster import eventually
from tests.support.deployment import Deployment
from tests.support.permissions import DOCTOR, PROVIDER, denied, recorded_actions

pytestmark = pytest.mark.conformance

STACK = """\
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:gpuPools:
    mig:
      provisioner: karpenter
      instanceType: p5.4xlarge
      capacity: [spot, on-demand]
      nodes: {max: 2}
      sharing: {mode: mig, profiles: {3g.40gb: 2}}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("karpenter-operations").resolve())
    deployment.stack_file.write_text(STACK)
    try:
        yield deployment.start()
    finally:
        deployment.stop()


def results(stack, command, *options, stdin=None):
    answer = stack.run("eks-gpu", command, stack.stack, "--json", *options, stdin=stdin, check=False)
    return json.loads(answer.stdout)["results"]


def about(found, check):
    return [(one["status"], one["message"]) for one in found if one["check"] == check]


def alerting(stack, name):
    """Pending counts: the delays are promtool's to test."""
    return [labels for labels, _ in query(stack.sandbox, f'ALERTS{{alertname="{name}"}}')]


def test_verify_sees_that_karpenter_accepted_the_pool(stack):
    eventually(lambda: [status for status, _ in about(results(stack, "verify"), "karpenter")] == ["ok", "ok"], 120)


def test_a_node_without_its_gpus_alerts_until_it_gets_them(stack):
    with Pools(stack, stack.outputs()) as pools:
        (policy,) = pools.api.find("nvidia.com/v1", "ClusterPolicy")
        layouts = pools.api.get("v1", "ConfigMap", dig(policy, "spec.migManager.config.name"), "gpu-operator")
        pools.api.patch(layouts, {"data": {"config.yaml": "version: v1\nmig-configs: {}"}})
        try:
            pools.submit("mig", 1, {"nvidia.com/mig-3g.40gb": 1})
            (alert,) = eventually(lambda: alerting(stack, "KarpenterNodeNotInitialized"), 300)
            assert (alert["pool"], alert["node"]) == ("mig", pools.nodes("mig")[0]["metadata"]["name"])
            assert "nvidia.com/mig-3g.40gb" in about(results(stack, "verify"), "karpenter")[-1][1]
        finally:
            pools.api.patch(layouts, {"data": layouts["data"]})
        eventually(lambda: pools.placed() and not alerting(stack, "KarpenterNodeNotInitialized"), 400)
        eventually(lambda: [n for _, n in query(stack.sandbox, 'gpu_pool:slots_used:sum{pool="mig"}')] == [1], 120)


def test_a_node_pool_without_its_class_alerts_and_fails_verify(stack):
    api = Pools(stack, stack.outputs()).api
    (node_pool,) = api.find(*NODE_POOL)

    def use_class(name):
        api.patch(node_pool, {"spec": {"template": {"spec": {"nodeClassRef": {"name": name}}}}})

    use_class("absent")
    try:
        (alert,) = eventually(lambda: alerting(stack, "KarpenterPoolFailing"), 240)
        assert (alert["pool"], alert["type"]) == ("mig", "Ready")
        assert "fails NodeClassReady" in str(about(results(stack, "verify"), "karpenter"))
    finally:
        use_class(node_pool["metadata"]["name"])


def test_doctor_reads_the_node_pool_and_finds_everything_in_the_state(stack):
    with stack.edited({"gpuPools.mig.taints": ["team=ads:NoSchedule"]}):
        ((status, message),) = about(results(stack, "doctor"), "pods")
    assert (status, "new taint team=ads" in message) == ("warning", True)

    state = json.loads(stack.pulumi("stack", "export").stdout)
    kinds = ("aws:sqs/queue:Queue", "aws:cloudwatch/eventRule:EventRule", "aws:iam/instanceProfile:InstanceProfile")
    kept = [one for one in state["deployment"]["resources"] if one["type"] not in kinds]
    state["deployment"]["resources"] = kept
    found = results(stack, "doctor", "--state", "-", stdin=json.dumps(state))
    missing = [one["details"]["type"] for one in found if one["status"] == "failed"]
    assert missing == [*[kinds[1]] * 5, kinds[0], kinds[2]]
    whole = results(stack, "doctor", "--state", "-", stdin=stack.pulumi("stack", "export").stdout)
    assert [one for one in whole if one["status"] == "failed"] == []


def test_the_policies_allow_every_call(stack):
    stack.pulumi("destroy", "--yes", "--skip-preview")

    made = recorded_actions(stack.sandbox, PROVIDER)
    assert {"sqs:DeleteQueue", "events:RemoveTargets", "iam:DeleteInstanceProfile"} <= made
    assert denied("karpenter", denied("deploy", made)) == set()
    assert denied("doctor", recorded_actions(stack.sandbox, DOCTOR)) == set()
