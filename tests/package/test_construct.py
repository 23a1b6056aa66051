"""The engine's Construct call, answered under the mock monitor."""

import asyncio
import json
import math
import shutil

import grpc
import pulumi
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from pulumi.runtime import proto, rpc, settings
from pulumi.runtime.sync_await import _sync_await

from eks_gpu import GpuPlatform, PlatformReference
from eks_gpu.offline.resources import SECRET_MASK
from eks_gpu.offline.stand_ins import StandIns
from eks_gpu.package import construct as constructing
from eks_gpu.package.schema import PLATFORM
from eks_gpu.package.server import PlatformServicer
from eks_gpu.stackfile.project import Stack, find_project
from eks_gpu.stackfile.review import review_stack
from tests.support.mocks import ROOT, account, declare, platform_spec, the

POOL = {"instanceType": "g6.xlarge"}
SMALL = {"environment": "dev", "gpuPools": {"p": POOL}}
SERVICE = {"pool": "p", "models": "models/example"}
SECRET = "correct-horse-0192"


class Aborted(Exception):
    pass


class Context:
    async def abort(self, code, details):
        assert code == grpc.StatusCode.INVALID_ARGUMENT
        raise Aborted(details)


def output(**fields):
    return {rpc._special_sig_key: rpc._special_output_value_sig, **fields}


def secret(value):
    return {rpc._special_sig_key: rpc._special_secret_sig, "value": value}


class Call:
    """`refusal` or `state` is the answer. `declared` is what the monitor was told."""

    def __init__(self, arguments, *, before=dict, region="us-east-1", **fields):
        self.refusal = self.state = None

        def program():
            request = {"type": PLATFORM, "name": "test", "inputs": arguments, "config": {"aws:region": "us-east-1"}}
            request = ParseDict(request | fields | before(), proto.ConstructRequest())
            try:
                self.state = MessageToDict(_sync_await(PlatformServicer("").Construct(request, Context())).state)
            except Aborted as aborted:
                self.refusal = str(aborted)

        self.declared = declare(program, account=account(region=region))


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    """The plugin starts in the program's folder, and keeps the mock monitor."""
    (tmp_path / "Pulumi.yaml").write_text("{name: eks-gpu, runtime: nodejs, main: src/}")
    (tmp_path / "src").mkdir()
    shutil.copytree(ROOT / "models/example", tmp_path / "models/example")
    monkeypatch.chdir(tmp_path / "src")
    monkeypatch.setattr(settings, "reset_options", lambda preview, **_: setattr(settings.SETTINGS, "dry_run", preview))
    return tmp_path


@pytest.fixture
def given(monkeypatch):
    """What GpuPlatform is called with, for tests that need none of its resources."""
    seen = {}

    class Empty(pulumi.ComponentResource):
        def __init__(self, name, spec, *, secrets, root, opts):
            super().__init__(PLATFORM, name, None, opts)
            seen.update(spec=spec, opts=opts)
            self.outputs = {"secrets": secrets}

    monkeypatch.setattr(constructing, "GpuPlatform", Empty)
    return seen


def test_it_declares_what_the_python_constructor_does_and_other_teams_can_read_it(project, monkeypatch):
    keys = {"gpuPools": {"p": POOL | {"nodes": 2, "capacity": "spot"}}, "triton": {"t": SERVICE | {"apiKey": "key"}}}
    call = Call(SMALL | keys | {"secrets": {"key": SECRET}})
    spec, secrets = platform_spec(**keys), {"key": SECRET}
    python = declare(lambda: GpuPlatform("test", spec, root=project, secrets=secrets).export())
    assert call.declared.resources == python.resources
    assert SECRET not in repr(call.declared.resources) + repr(call.state)
    assert SECRET_MASK in repr(call.declared.resources)
    assert call.state == {**python.outputs, "stackOutputs": python.outputs}

    state = {"outputs": {"eksGpu": call.state["stackOutputs"]}, "secretOutputNames": []}
    monkeypatch.setattr(StandIns, "new_resource", lambda self, args: (args.name, state))

    def other_team():
        platform = PlatformReference("acme/gpus/prod")
        pulumi.export("it", [platform.region, platform.pool("p").scheduling().node_selector])

    assert declare(other_team).outputs["it"] == ["us-east-1", {"eks-gpu/pool": "p"}]


@pytest.mark.parametrize(
    "keys",
    [
        {"gpuPools": {"p": {"instanceType": "g6.xlage"}}},
        {"gpuPools": {"p": POOL | {"nodes": {"min": 3, "max": 2}, "fabric": "infiniband", "diskGb": 3}}},
        {"gpuPools": {"p": POOL | {"sharing": {"mode": "mig"}}}, "environment": "live"},
        {"triton": {"t": SERVICE | {"models": "nowhere"}}},
        {"triton": {"t": SERVICE | {"apiKey": None}}},
        {"gpuPool": {}},
    ],
)
def test_a_refusal_is_checks_own_and_comes_before_any_resource(keys, project):
    file = project / "Pulumi.test.yaml"
    file.write_text(json.dumps({"config": {"aws:region": "us-east-1", **SMALL, **keys}}))
    errors = review_stack(Stack("test", file, find_project(project))).errors
    call = Call(SMALL | keys)
    assert errors
    assert sorted(call.refusal.splitlines()) == sorted(
        ["The configuration is refused.", *(line for one in errors for line in (one.path, f"  {one.message}"))]
    )
    assert call.declared.resources == []


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({"tags": {"a": secret(SECRET)}}, "tags.a"),
        ({"gpuPools": {"p": {"instanceType": output(value=SECRET, secret=True)}}}, "gpuPools.p.instanceType"),
        ({"helmValues": secret({"keda": {"token": secret(SECRET)}})}, "helmValues"),
        ({"kmsKey": output(secret=True)}, "kmsKey"),
        ({"triton": {"t": SERVICE | {"apiKey": "key"}}}, "triton.t.apiKey"),
        ({"triton": {"t": SERVICE | {"apiKey": "key"}}, "secrets": {"key": f"{SECRET} x"}}, "triton.t.apiKey"),
        ({"secrets": {"registry": SECRET}}, "secrets.registry"),
        ({"secrets": {"key": [SECRET]}}, "secrets.key"),
        ({"secrets": SECRET}, "secrets"),
        ({"kmsKey": {rpc._special_sig_key: rpc._special_asset_sig, "text": SECRET}}, "kmsKey"),
    ],
)
def test_a_secret_out_of_place_is_refused_and_never_shown(keys, path):
    call = Call(SMALL | keys, dryRun=True)
    assert f"\n{path}\n" in call.refusal
    assert SECRET not in call.refusal
    assert call.declared.resources == []


def test_a_secret_is_passed_or_else_comes_from_the_stacks_configuration(given):
    config = {"aws:region": "us-east-1", "eks-gpu:a": "stored", "eks-gpu:b": "stored", "eks-gpu:own": "the program's"}
    keys = {"triton": {"t": SERVICE | {"secretEnv": {"A": "a", "B": "b"}}}, "secrets": {"b": "passed"}}
    call = Call(SMALL | keys, config=config, configSecretKeys=["eks-gpu:a", "eks-gpu:b"])
    assert call.state["secrets"] == {"a": secret("stored"), "b": secret("passed")}


@pytest.mark.parametrize("secrets", [{"key": output(secret=True)}, output(secret=True)])
def test_an_unknown_secret_does_not_hold_up_a_preview(secrets, given):
    call = Call(SMALL | {"triton": {"t": SERVICE | {"apiKey": "key"}}, "secrets": secrets}, dryRun=True)
    assert given["spec"].triton["t"].api_key == "key"
    assert call.state["secrets"] == {"key": secret(rpc.UNKNOWN)}


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_a_program_failed_to_compute_is_refused_by_its_path(number):
    call = Call(SMALL | {"gpuPools": {"p": POOL | {"nodes": {"max": number}}}})
    assert "\ngpuPools.p.nodes.max\n  This is NaN or infinity." in call.refusal


def test_free_form_values_keep_their_nulls_and_whole_numbers(given):
    Call(SMALL | {"helmValues": {"gpu-operator": {"extra": {"port": 8080, "share": 0.5, "off": None}}}})
    assert (
        json.dumps(given["spec"].helm_values["gpu-operator"]) == '{"extra": {"off": null, "port": 8080, "share": 0.5}}'
    )


NEW_VPC = {"network": {"vpcId": output(), "privateSubnetIds": [rpc.UNKNOWN, rpc.UNKNOWN]}}


def test_a_first_preview_with_unknown_arguments_says_what_it_leaves_out(monkeypatch):
    warnings = []
    monkeypatch.setattr(pulumi.log, "warn", lambda message, *_: warnings.append(message))
    call = Call(SMALL | NEW_VPC, dryRun=True)
    assert [resource.type for resource in call.declared.resources] == [PLATFORM]
    assert call.state["clusterName"] == call.state["stackOutputs"] == rpc.UNKNOWN
    assert "network.privateSubnetIds.1, network.vpcId" in warnings[0]


def test_the_known_arguments_are_still_checked():
    call = Call(SMALL | NEW_VPC | {"gpuPools": {"p": {"instanceType": "g6.xlage"}}}, dryRun=True)
    assert call.refusal.splitlines()[1::2] == ["gpuPools.p.instanceType"]


@pytest.mark.parametrize("is_preview", [True, False])
def test_an_unknown_argument_never_empties_a_deployed_platform(is_preview, monkeypatch):
    if is_preview:
        monkeypatch.setattr(constructing, "own_state", lambda: {f"urn:pulumi:test::eks-gpu::{PLATFORM}::test": {}})
    call = Call(SMALL | {"kmsKey": output()}, dryRun=is_preview)
    assert "\nkmsKey\n  This comes from a resource that is yet to be" in call.refusal
    assert call.declared.resources == []


def test_the_callers_provider_and_options_reach_the_resources():
    urns = {}

    def before():
        roles = json.dumps([{"roleArn": "arn:aws:iam::210987654321:role/deploy"}])
        made = {
            "aws": pulumi.ProviderResource("aws", "own", {"region": "eu-west-1", "assumeRoles": roles}),
            "parent": pulumi.ComponentResource("acme:index:Site", "site"),
            "first": pulumi.CustomResource("acme:index:Thing", "first"),
            "source": pulumi.CustomResource("acme:index:Thing", "source"),
        }
        urns.update({name: _sync_await(resource.urn.future()) for name, resource in made.items()})
        return {
            "inputs": SMALL | {"tags": {"owner": output(value="ml", dependencies=[urns["source"]])}},
            "providers": {"aws": f"{urns['aws']}::id"},
            "parent": urns["parent"],
            "dependencies": [urns["first"]],
            "protect": True,
        }

    call = Call({}, before=before, region="eu-west-1")
    assert call.state["region"] == "eu-west-1"
    assert {one.provider for one in call.declared.resources if one.type.startswith("aws:")} == {urns["aws"]}
    platform, vpc = the(call.declared, "GpuPlatform"), the(call.declared, "Vpc")
    assert (platform.parent, vpc.options["protect"], vpc.inputs["tags"]["owner"]) == (urns["parent"], True, "ml")
    assert {urns["first"], urns["source"]} <= set(vpc.dependencies)
    assert "role/deploy" in the(call.declared, "kubernetes").inputs["kubeconfig"]


def test_a_stack_with_no_region_is_told_the_key():
    assert "\naws:region\n" in Call(SMALL, config={}).refusal


def test_a_refusal_that_comes_of_a_resources_outputs_fails_the_call(monkeypatch):
    async def later():
        await asyncio.sleep(0.05)
        raise pulumi.RunError("The GPU Operator has refused.")

    def construct_platform(*_, **__):
        pulumi.Output.from_input("verdict").apply(lambda _: later())
        return pulumi.provider.ConstructResult("urn", {})

    monkeypatch.setattr(constructing, "construct_platform", construct_platform)
    assert Call(SMALL).refusal == "The GPU Operator has refused."
