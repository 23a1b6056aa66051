"""The sandbox's own plumbing, with no server running."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import yaml

from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.project import find_project
from eks_gpu_sandbox import lifecycle, processes, programs, project_copy, stand_ins
from eks_gpu_sandbox.errors import SandboxError
from eks_gpu_sandbox.providers.aws import changes, naming
from eks_gpu_sandbox.providers.aws.shapes import Shape
from eks_gpu_sandbox.providers.properties import UNKNOWN, Secret, decode, encode, keep_secrets
from eks_gpu_sandbox.state import Sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    processes.stop_all(sandbox)


def test_children_are_stopped_even_when_their_parent_was_killed(sandbox):
    log = processes.log_path(sandbox, "parent")
    processes.start(sandbox, "parent", ["sh", "-c", "sleep 60 & echo $$ $!; wait"], ready=lambda: bool(log.read_text()))
    parent, child = (psutil.Process(int(pid)) for pid in log.read_text().split())
    parent.send_signal(signal.SIGKILL)
    while processes.is_running(sandbox, "parent"):
        time.sleep(0.01)
    assert processes.members(sandbox, "parent") == [child]
    processes.stop_all(sandbox)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_a_stranger_with_a_recorded_id_is_not_taken_for_ours(sandbox, tmp_path_factory):
    other = Sandbox(tmp_path_factory.mktemp("other"))
    stranger = processes.spawn(other, "stranger", ["sleep", "60"])
    sandbox.path("processes", "old.json").write_text(json.dumps({"pid": stranger.pid, "identity": "before/1"}))
    processes.stop_all(sandbox)
    assert processes.is_running(other, "stranger")
    processes.stop_all(other)


def test_nothing_starts_once_the_sandbox_is_going_down(sandbox):
    processes.stop_all(sandbox)
    with pytest.raises(SandboxError, match="was not started"):
        processes.start(sandbox, "late", ["sleep", "60"])


def test_ports_are_distinct_and_stable_when_asked_for_at_once(sandbox):
    with ThreadPoolExecutor(8) as pool:
        ports = list(pool.map(sandbox.port, "abcdabcd"))
    assert ports[:4] == ports[4:]
    assert len(set(ports)) == 4


def test_the_environment_holds_none_of_the_users_access(sandbox, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "PULUMI_ACCESS_TOKEN", "KUBECONFIG"):
        monkeypatch.setenv(name, "the-users-own")
    assert "the-users-own" not in sandbox.environment().values()
    assert sandbox.aws("sts").meta.endpoint_url == sandbox.url("aws")


def test_a_command_that_rewrites_its_kubeconfig_spoils_no_later_one(sandbox):
    sandbox.kubeconfig.write_text("current-context: sandbox")
    Path(sandbox.command_environment()["KUBECONFIG"]).write_text("current-context: eks")

    later = Path(sandbox.command_environment()["KUBECONFIG"])

    assert later.read_text() == sandbox.kubeconfig.read_text() == "current-context: sandbox"
    assert later.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("admins", "policy", "account"),
    [
        ([], "arn:aws:iam::111122223333:policy/models", "111122223333"),
        (["arn:aws:iam::444455556666:role/admin"], "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess", "444455556666"),
        ([], "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess", "123456789012"),
    ],
)
def test_the_sandbox_takes_the_account_that_the_stack_names(admins, policy, account):
    pools = {"p": {"instanceType": "g6.xlarge", "nodePolicies": [policy]}}
    spec = PlatformSpec.model_validate(
        {"region": "us-east-1", "environment": "dev", "cluster": {"admins": admins}, "gpuPools": pools}
    )

    assert stand_ins.account_for(spec) == account


def test_a_program_is_fetched_once_and_again_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    attempts = []

    async def install(bundle):
        attempts.append(bundle)
        (bundle.folder / "bin").mkdir(parents=True, exist_ok=True)
        (bundle.folder / "bin" / "etcd").touch()
        if len(attempts) == 1:
            raise OSError("connection reset")
        (bundle.folder / ".complete").touch()

    monkeypatch.setattr(programs, "_install", install)
    with pytest.raises(SandboxError, match=r"Could not fetch etcd .* connection reset"):
        programs.program_path("etcd")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(programs.program_path, ["etcd"] * 4))) == 1
    assert len(attempts) == 2


def test_the_copy_of_a_stack_file_keeps_its_spellings(sandbox, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: p\nruntime: python\nbackend: {url: 's3://theirs'}\n")
    file = tmp_path / "Pulumi.s.yaml"
    file.write_text("encryptionsalt: theirs\nconfig:\n  a: 1.30\n  b: 012345670123\n  c: no\n  d: '1.30'\n")
    sandbox.remember("stack", ["s", str(file), str(tmp_path)])
    folder = project_copy.refresh(sandbox, find_project(tmp_path))
    copy = (folder / file.name).read_text()
    assert "  a: 1.30\n  b: 012345670123\n  c: no\n  d: '1.30'\n" in copy
    assert "theirs" not in copy
    assert yaml.safe_load((folder / "Pulumi.yaml").read_text()) == {
        "name": "p",
        "runtime": "python",
        "main": os.fspath(tmp_path),
    }


def test_progress_names_what_pulumi_waits_for():
    preview = " +  aws:ec2:Vpc net create \n"
    update = (
        " +  aws:ec2:Vpc net creating (0s) \n +  aws:ec2:Vpc net created (1s) \n"
        " ~  kubernetes:apps/v1:Deployment web updating (0s) [diff: ~spec]\n"
    )
    assert lifecycle.progress(preview) == "previewing"
    assert lifecycle.progress(preview + update) == "1 done; waiting for kubernetes:apps/v1:Deployment web"


def test_properties_survive_the_wire():
    properties = {"count": 3, "ratio": 0.5, "id": UNKNOWN, "env": [{"value": Secret("x")}], "none": None}
    assert decode(encode(properties)) == properties


def test_a_list_with_a_secret_in_it_stays_secret_in_any_order():
    assert keep_secrets({"env": ["b", "a"], "n": 1}, {"env": [Secret("a"), "b"]}) == {"env": Secret(["b", "a"]), "n": 1}


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("aws:ec2/instance:Instance", "aws_instance"),
        ("aws:rds/instance:Instance", "aws_db_instance"),
        ("aws:ec2/tag:Tag", "aws_ec2_tag"),
        ("aws:autoscaling/tag:Tag", "aws_autoscaling_group_tag"),
        ("aws:iam/openIdConnectProvider:OpenIdConnectProvider", "aws_iam_openid_connect_provider"),
        ("aws:index/getRegion:getRegion", "aws_region"),
        ("aws:lightsail/instance:Instance", None),
    ],
)
def test_a_token_finds_its_own_terraform_type(token, expected):
    known = ["aws_instance", "aws_db_instance", "aws_ec2_tag", "aws_autoscaling_group_tag", "aws_region"]
    assert naming.terraform_type(token, [*known, "aws_iam_openid_connect_provider"]) == expected


def test_an_ignored_path_takes_its_value_from_the_state():
    news = {"scaling": {"desired": 1, "max": 9}, "tags": {"a.b": "new"}, "rules": [{"port": 2}]}
    olds = {"scaling": {"desired": 5, "max": 8}, "tags": {"a.b": "old"}, "rules": [{"port": 1}]}
    kept = changes.ignoring(news, olds, ["scaling.desired", 'tags["a.b"]', "rules[*].port", "absent.key"])
    assert kept == olds | {"scaling": {"desired": 5, "max": 9}}


def test_order_matters_in_a_list_but_not_in_a_set():
    assert changes.same(["a", "b"], ["b", "a"], Shape("set", items=Shape("string")))
    assert not changes.same(["a", "b"], ["b", "a"], Shape("list", items=Shape("string")))
