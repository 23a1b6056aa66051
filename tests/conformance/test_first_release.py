"""The first release's own code deploys its prod stack, and today's code takes it over. It needs the git history."""

import subprocess
import tarfile
from io import BytesIO

import pytest

from eks_gpu_sandbox.kube.api import Api
from tests.support.cluster import eventually
from tests.support.deployment import REPOSITORY, Deployment

pytestmark = pytest.mark.conformance

FIRST_RELEASE = "a61bfa9"
LASTING = ("aws:eks/cluster:Cluster", "aws:eks/nodeGroup:NodeGroup", "aws:s3/bucket:Bucket", "aws:ec2/vpc:Vpc")


@pytest.fixture
def old_project(tmp_path):
    """Its stack files, program and models are those of the release, as a user's stay after an upgrade."""
    deployment = Deployment(tmp_path.resolve(), "prod")
    command = ["git", "archive", FIRST_RELEASE, "components", "infra", "stacks", "models", "Pulumi.yaml"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(deployment.root, filter="data")
    deployment.edit({"triton.example": {"pool": "embed", "models": "models/example"}})  # gives it a bucket
    try:
        yield deployment
    finally:
        deployment.stop()


def lasting(deployment):
    return {one["urn"]: (one["id"], one["created"]) for one in deployment.resources() if one["type"] in LASTING}


def test_an_upgrade_keeps_the_cluster_its_node_groups_and_its_buckets(old_project):
    old_project.cli("sandbox", "up", "prod", "--empty")
    old_package = old_project.root / "infra/eks_gpu"  # beside the program, it hides the installed one
    old_package.symlink_to(old_project.root / "components/eks_gpu")
    # Under the real operator that release offered no GPU, so its `up` would wait in vain for a pod.
    with old_project.edited({f"triton.{name}.replicas": 0 for name in ("embedder", "reranker", "example")}):
        old_project.up()
    before = lasting(old_project)
    old_package.unlink()

    assert ("kubernetes:helm.sh/v3:Release", "prod-gpu-operator") in old_project.preview()["update"]
    old_project.up()

    assert {urn.split("::")[2].rpartition("$")[2] for urn in before} == set(LASTING)
    assert lasting(old_project) == before
    assert not old_project.rolls()
    assert old_project.preview() == {}
    api = Api(old_project.sandbox.kubeconfig)  # `up` does not wait for KEDA to bring a service back from zero
    eventually(
        lambda: api.get("apps/v1", "Deployment", "embedder", "inference")["status"].get("readyReplicas") == 2, 240
    )
    old_project.run("eks-gpu", "verify", "prod")
