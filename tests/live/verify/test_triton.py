"""What `verify` makes of a Triton service's pods, from the answers that a cluster would give."""

from types import SimpleNamespace

from eks_gpu.live.kube.set_definition import SET_CRD
from eks_gpu.live.verify.triton import check_triton
from tests.support.groups import ACROSS, EFA_POOL
from tests.support.triton import plan

READY = {"type": "Ready", "status": "True"}


def test_a_copy_that_keeps_failing_is_shown_with_its_own_log():
    service = plan(backend="trtllm")
    template = {"containers": [{"image": service.image}], "nodeSelector": {"eks-gpu/pool": "p"}}
    deployment = {"spec": {"replicas": 1, "template": {"spec": template}}}
    copy = {
        "name": "copy-models",
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "message": "error: s3://acme/typo holds no model."}},
    }
    pod = {"metadata": {"name": "s-0"}, "status": {"phase": "Pending", "initContainerStatuses": [copy]}}
    (result,) = check_triton(SimpleNamespace(find=lambda _: deployment, pods=lambda *_: [pod]), service)
    assert result.message.startswith("A pod keeps stopping.")
    assert "s3://acme/typo holds no model" in result.message
    assert result.commands == ("kubectl -n inference logs s-0 -c copy-models",)


def of_a_group(*, size=2, ready=1, pods=None, definition=None):
    service = plan(EFA_POOL, **ACROSS)
    template = {"spec": {"containers": [{"image": service.image}], "nodeSelector": {"eks-gpu/pool": "p"}}}
    spec = {"replicas": 1, "leaderWorkerTemplate": {"size": size, "workerTemplate": template}}
    found = {"s-vllm-group": {"spec": spec, "status": {"readyReplicas": ready}}, SET_CRD: definition}
    well = {"metadata": {"name": "any"}, "status": {"phase": "Running", "conditions": [READY]}}
    api = SimpleNamespace(
        find=lambda path: found[path.rpartition("/")[2]],
        pods=lambda _, labels: [(pods or {}).get(labels["app.kubernetes.io/name"], well)],
    )
    return list(check_triton(api, service))


def test_a_service_across_nodes_is_counted_in_groups():
    assert [result.message for result in of_a_group()] == ["1 of 1 groups ready."]
    assert of_a_group(size=3)[0].message.startswith("Its groups have 3 nodes, and the plan is 2.")


def test_the_worker_that_lacks_efa_is_shown_before_the_leader_that_waits_for_it():
    check = {
        "name": "check-efa",
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "message": "error: NCCL would fall back to TCP"}},
    }
    leader = {"metadata": {"name": "s-0"}, "status": {"phase": "Running"}}
    worker = {"metadata": {"name": "s-0-1"}, "status": {"phase": "Pending", "initContainerStatuses": [check]}}
    (result,) = of_a_group(ready=0, pods={"triton": leader, "triton-worker": worker})
    assert "0 of 1 groups ready. s-0-1 is in CrashLoopBackOff (NCCL would fall back to TCP)" in result.message
    assert result.commands == ("kubectl -n inference logs s-0-1 -c check-efa",)


def test_a_crd_that_helm_left_behind_is_named_with_its_cure():
    policy = {"restartPolicy": {"enum": ["Default", "RecreateGroupOnPodRestart", "None"]}}
    schema = {"properties": {"spec": {"properties": {"leaderWorkerTemplate": {"properties": policy}}}}}
    outdated, _ = of_a_group(definition={"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}})
    assert outdated.commands[-1] == "kubectl apply --server-side --force-conflicts -f lws/crds"
