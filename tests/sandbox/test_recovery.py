"""One first deployment meets four faults, and the steps of docs/guides/repair.md bring it through.

Each test goes on from the one before it, so run the file whole. By the end the stack has lived a whole life, so its
calls also test the policies under docs/iam.
"""

import shutil

import pytest

from eks_gpu_sandbox import processes
from eks_gpu_sandbox.cloud.withholding import withhold
from eks_gpu_sandbox.kube import control_plane
from eks_gpu_sandbox.kube.api import Api
from tests.support.deployment import REPOSITORY, Deployment
from tests.support.permissions import DOCTOR, PROVIDER, denied, granted, recorded_actions
from tests.support.recovery import Recovery, holdings, kind_of

pytestmark = pytest.mark.sandbox


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp("recovery").resolve())
    shutil.copy(REPOSITORY / "tests/data/Pulumi.recovery.yaml", deployment.stack_file)
    yield deployment
    deployment.stop()


@pytest.fixture(scope="module")
def recovery(deployment, warm_python):
    return Recovery(deployment.start_empty().warmed(warm_python))


@pytest.fixture(scope="module")
def survivors():
    """The ID of all that a kill left unrecorded and the recovery is to keep."""
    return set()


def recorded(deployment, kind):
    return {
        resource["id"] for resource in deployment.resources() if kind_of(resource["type"]) == kind and "id" in resource
    }


def unrecorded(deployment):
    return {(kind, id_) for kind, ids in holdings(deployment).items() for id_ in ids - recorded(deployment, kind)}


def in_cluster(deployment, kind, labels=""):
    found = Api(deployment.sandbox.kubeconfig).find("v1", kind, labels=labels)
    return {f"{one['metadata']['namespace']}/{one['metadata']['name']}": one["metadata"]["uid"] for one in found}


def triton_secrets(deployment):
    return in_cluster(deployment, "Secret", "app.kubernetes.io/instance=embedder").keys()


def recover(recovery, survivors, kinds):
    """Doctor must find just what the account holds beyond the state, and the state must then hold it."""
    lost = unrecorded(recovery.deployment)
    assert {kind for kind, _ in lost} >= kinds

    found = recovery.recover()

    assert {(kind_of(one["type"]), one["id"]) for one in found} >= lost
    assert unrecorded(recovery.deployment) == set()
    # The cluster is deleted, and a policy that Pulumi named may get a successor.
    survivors |= {id_ for kind, id_ in lost if kind not in ("Cluster", "RolePolicy")}


def test_a_kill_while_the_network_and_the_cluster_are_created(recovery, survivors):
    recovery.kill_up_at({"ec2:CreateNatGateway": "NatGateway", "eks:POST /clusters": "Cluster"})

    recover(recovery, survivors, {"NatGateway", "Cluster"})


def test_a_kill_while_the_node_groups_are_created(recovery, survivors):
    recovery.kill_up_at({"eks:POST /clusters/*/node-groups": "NodeGroup"})

    recover(recovery, survivors, {"NodeGroup"})


def test_a_kill_while_kubernetes_objects_and_their_roles_are_created(deployment, recovery, survivors):
    kinds = ("PersistentVolumeClaim", "Secret", "Release")
    recovery.kill_up_at({"iam:PutRolePolicy": "RolePolicy", **{f"kubernetes:*:{kind}": kind for kind in kinds}})
    claims = in_cluster(deployment, "PersistentVolumeClaim")
    assert claims
    assert triton_secrets(deployment)
    assert not recorded(deployment, "PersistentVolumeClaim") | recorded(deployment, "Secret")
    survivors |= set(claims.values())

    recover(recovery, survivors, {"RolePolicy"})

    assert not triton_secrets(deployment)


def test_the_api_server_stops(deployment, recovery):
    # The GPU Operator's namespace comes after the claims have been adopted, and its release is still to come.
    with recovery.up_stuck_at({"kubernetes:*:Namespace": "Namespace"}) as up:
        # The grace lets requests that have begun get their answers.
        processes.stop(deployment.sandbox, "kube-apiserver", grace=1)
        withhold(deployment.sandbox)
        assert up.wait(300) != 0
    control_plane.start(deployment.sandbox)

    assert "The cluster is unreachable" in recovery.log()
    assert recovery.pending() == []
    deployment.up()


def test_the_stack_has_converged(deployment, recovery, survivors):
    held = holdings(deployment)
    claims = in_cluster(deployment, "PersistentVolumeClaim")

    assert deployment.preview() == {}
    assert [one for one in recovery.doctor() if one["status"] in ("failed", "warning")] == []
    assert all(held.values())
    assert held == {kind: recorded(deployment, kind) for kind in held}
    assert claims.keys() == recorded(deployment, "PersistentVolumeClaim")
    assert triton_secrets(deployment) == recorded(deployment, "Secret")
    assert survivors <= set(claims.values()).union(*held.values())


def test_the_doctor_policy_allows_every_call_of_doctor(deployment, recovery):
    recovery.shell(f"eks-gpu doctor {deployment.stack}", check=False)
    actions = recorded_actions(deployment.sandbox, DOCTOR)

    assert actions >= {"servicequotas:GetServiceQuota", "iam:ListRolePolicies"}  # without and with --state
    assert denied("doctor", actions) == set()


def test_destroy_then_leaves_nothing(deployment):
    assert holdings(deployment)["Cluster"]

    deployment.pulumi("destroy", "--yes", "--skip-preview", "--refresh=false")

    assert {kind: ids for kind, ids in holdings(deployment).items() if ids} == {}


def test_the_deploy_policy_allows_every_call_and_lists_as_recorded_no_other(deployment):
    actions = recorded_actions(deployment.sandbox, PROVIDER)

    assert denied("deploy", actions) == set()
    assert granted("deploy", "Recorded*") - actions == set()
