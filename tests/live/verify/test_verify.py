"""What needs no cluster: which one is reached, and what the NCCL test will cost."""

import base64
import json
import socket

import pytest

from eks_gpu.cli import main
from eks_gpu.live.kube.connection import connect_to_stack
from eks_gpu.live.results import UnansweredError
from eks_gpu.live.session import Aws, ProviderSettings
from eks_gpu.live.verify.nccl import cost_of, obstacle
from tests.support.account import CLUSTER, fake_aws_cli, moto_account, run_json, stack_with
from tests.support.stack_files import review, stack_text


@pytest.fixture(scope="module", autouse=True)
def aws():
    with moto_account() as account:
        yield account


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """kubectl's current context, on a port that takes no connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        config = {
            "clusters": [{"name": "other", "cluster": {"server": server}}],
            "users": [{"name": "other", "user": {"token": "other"}}],
            "contexts": [{"name": "other", "context": {"cluster": "other", "user": "other"}}],
            "current-context": "other",
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        yield server


def test_the_current_context_is_no_fallback_for_a_missing_cluster(tmp_path, capsys, elsewhere):
    (result,) = run_json(capsys, "verify", stack_with(tmp_path))
    assert result["status"] == "failed"
    assert "ResourceNotFoundException" in result["message"]
    assert elsewhere not in result["message"]


def test_it_makes_its_own_kubeconfig_with_the_stacks_identity(tmp_path, monkeypatch, elsewhere):
    described = {
        "arn": f"arn:aws:eks:us-east-1:123456789012:cluster/{CLUSTER}",
        "endpoint": f"{elsewhere}/own",
        "certificateAuthority": {"data": base64.b64encode(b"none").decode()},
    }
    monkeypatch.setattr(Aws, "_assume", lambda *_: None)
    monkeypatch.setattr(Aws, "call", lambda *_, **__: {"cluster": described})
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": "%s"},
    }
    fake_aws_cli(tmp_path, monkeypatch)
    (tmp_path / "bin" / "aws").write_text(f"#!/bin/sh\nprintf '{json.dumps(credential)}' \"$*\"\n")
    sent = {}
    monkeypatch.setattr(
        "eks_gpu.live.kube.api.fetch", lambda _pool, _method, url, **options: sent.update(options, url=url)
    )

    connect_to_stack(CLUSTER, "us-east-1", ProviderSettings(roles=({"roleArn": "the-role"},))).text("GET", "/version")
    assert sent["url"] == f"{elsewhere}/own/version"
    assert sent["headers"]["authorization"].startswith(f"Bearer eks get-token --cluster-name {CLUSTER} ")
    assert sent["headers"]["authorization"].endswith("--role-arn the-role")
    with pytest.raises(UnansweredError, match="allowedAccountIds"):
        connect_to_stack(CLUSTER, "us-east-1", ProviderSettings(allowed_accounts=("210987654321",)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--context", "other"], "does not answer"),
        (["--context", "typo"], "kubeconfig cannot be used"),
        (["--kubeconfig", "missing"], "kubeconfig cannot be used"),
        (["--kubeconfig", "Pulumi.yaml"], "kubeconfig cannot be used"),
    ],
)
def test_a_way_in_that_fails(tmp_path, capsys, monkeypatch, elsewhere, options, cause):
    monkeypatch.chdir(tmp_path)
    (result,) = run_json(capsys, "verify", stack_with(tmp_path), *options)
    assert result["status"] == "failed"
    assert cause in result["message"]


def test_nccl_needs_an_efa_pool(tmp_path, capsys):
    assert main(["verify", str(stack_with(tmp_path)), "--nccl"]) == 1
    assert "no pool has `fabric: efa`" in capsys.readouterr().err


def test_the_cost_is_two_nodes_until_the_deadline_and_the_scale_down(tmp_path):
    text = stack_text(pool="fabric: efa, hardware: {hourlyUsd: 6}").replace("g6.xlarge", "g6.8xlarge")
    pool = review(tmp_path, text).plan.pools["p"]
    assert "$12.00 an hour" in cost_of(pool)
    assert "about $11 " in cost_of(pool)  # 45 + 10 minutes
    assert "needs 2 nodes" in obstacle(pool)


@pytest.mark.parametrize(("instance_type", "runs"), [("g4dn.8xlarge", False), ("g6.8xlarge", True)])
def test_nccl_is_not_paid_for_on_a_gpu_that_its_image_lacks(tmp_path, instance_type, runs):
    text = stack_text(pool="fabric: efa, nodes: 2").replace("g6.xlarge", instance_type)
    assert (obstacle(review(tmp_path, text).plan.pools["p"]) is None) == runs
