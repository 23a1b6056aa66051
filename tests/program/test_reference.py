import pulumi
import pytest

import eks_gpu
from eks_gpu import PlatformReference
from eks_gpu.offline.stand_ins import StandIns
from tests.support.mocks import declare, declare_platform, the
from tests.support.stacks import shipped


@pytest.fixture
def read(monkeypatch):
    """Evaluates `ask(platform)` in a program that refers to the sandbox stack, or to one with `outputs`."""
    own = StandIns.new_resource

    def run(ask, outputs=None):
        state = {"outputs": shipped("sandbox").outputs if outputs is None else outputs, "secretOutputNames": []}

        def new_resource(self, args):
            return (args.name, state) if args.typ == "pulumi:pulumi:StackReference" else own(self, args)

        monkeypatch.setattr(StandIns, "new_resource", new_resource)
        return declare(lambda: pulumi.export("it", ask(PlatformReference("acme/eks-gpu/prod"))))

    return run


def test_scheduling_on_a_mig_profile(read):
    scheduling = read(lambda platform: vars(platform.pool("llm").scheduling(profile="1g.5gb"))).outputs["it"]
    assert scheduling["node_selector"] == {"eks-gpu/pool": "llm", "nvidia.com/mig.config.state": "success"}
    assert [(t["key"], t["value"]) for t in scheduling["tolerations"]] == [
        ("nvidia.com/gpu", "true"),
        ("eks-gpu/sharing", "mig"),
    ]
    assert scheduling["resources"]["limits"] == {"nvidia.com/mig-1g.5gb": "1"}


def test_whole_gpus_and_endpoints(read):
    found = read(lambda p: [p.pool("train").scheduling(gpus=8).resources, p.triton("embedder").grpc_endpoint, p.region])
    resources, endpoint, region = found.outputs["it"]
    assert (resources["limits"], region) == ({"nvidia.com/gpu": "8"}, "us-east-1")
    assert endpoint.startswith("embedder.inference") and endpoint.endswith(":8001")  # noqa: PT018


def test_the_provider_is_made_once_with_the_platforms_own_identifier(read):
    declared = read(lambda platform: platform.kubernetes_provider() is platform.kubernetes_provider())
    assert declared.outputs["it"] is True
    assert the(declared, "kubernetes").inputs == the(shipped("sandbox"), "kubernetes").inputs


@pytest.mark.parametrize(
    ("ask", "says"),
    [
        (lambda p: p.pool("lmm").sharing, "no pool 'lmm'. It has: embed, llm, notebooks, train"),
        (lambda p: p.triton("ranker").namespace, "no Triton service 'ranker'. It has: embedder"),
        (lambda p: p.pool("llm").scheduling(profile="1g.10gb").resources, "It has: 1g.5gb, 3g.20gb"),
        (lambda p: p.pool("llm").scheduling().resources, "Pass one of: 1g.5gb, 3g.20gb"),
        (lambda p: p.pool("embed").scheduling(profile="1g.5gb").resources, "no MIG profiles"),
        (lambda p: p.pool("embed").scheduling(gpus=2).resources, "exactly one slot"),
        (lambda p: p.pool("train").scheduling(gpus=9).resources, "1 to 8 GPUs"),
    ],
)
def test_a_wrong_name_is_answered_with_the_right_ones(read, ask, says):
    with pytest.raises(pulumi.RunError, match=says):
        read(ask)


@pytest.mark.parametrize(
    ("outputs", "says"),
    [
        ({}, "It has no outputs"),
        ({"bucket": "b"}, "Its outputs are: bucket"),
        ({"outputsVersion": 2}, "Upgrade eks-gpu"),
    ],
)
def test_a_stack_that_is_no_platform_of_this_version_is_refused(read, outputs, says):
    with pytest.raises(pulumi.RunError, match=says):
        read(lambda platform: platform.vpc_id, outputs)


def test_every_public_name_loads():
    assert [getattr(eks_gpu, name).__name__ for name in eks_gpu.__all__] == eks_gpu.__all__


@pytest.fixture(scope="module")
def with_kserve():
    mig = {"instanceType": "p4d.24xlarge", "sharing": {"mode": "mig", "profiles": {"3g.20gb": 1, "1g.5gb": 4}}}
    return declare_platform(install={"kserve": True}, gpuPools={"p": {"instanceType": "g6.xlarge"}, "mig": mig})


@pytest.mark.parametrize(("pool", "profile", "name"), [("p", None, "triton-p"), ("mig", "1g.5gb", "triton-mig-1g.5gb")])
def test_another_stack_finds_a_kserve_runtime_that_exists(read, with_kserve, pool, profile, name):
    found = read(lambda platform: platform.kserve_runtime(pool, profile=profile), with_kserve.outputs)
    assert found.outputs["it"] == name
    assert the(with_kserve, "ClusterServingRuntime", name).inputs["metadata"]["name"] == name


@pytest.mark.parametrize(
    ("pool", "profile", "says"),
    [("q", None, "It has: mig, p"), ("mig", None, "1g.5gb"), ("mig", "2g.10gb", "3g.20gb"), ("p", "1g.5gb", "Leave")],
)
def test_a_wrong_kserve_runtime_is_answered_with_the_right_ones(read, with_kserve, pool, profile, says):
    with pytest.raises(pulumi.RunError, match=says):
        read(lambda platform: platform.kserve_runtime(pool, profile=profile), with_kserve.outputs)


@pytest.mark.parametrize(
    ("ask", "says"),
    [(lambda it: it.kserve_runtime("llm"), "kserve: true"), (lambda it: it.training().queue("a"), "install.training")],
)
def test_a_part_that_the_platform_lacks_is_answered_with_its_switch(read, ask, says):
    with pytest.raises(pulumi.RunError, match=says):
        read(ask)
