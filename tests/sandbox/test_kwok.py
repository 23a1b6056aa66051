"""What the sandbox hands to Karpenter's kwok provider, with no server running."""

import pytest

from eks_gpu_sandbox.helm import crds
from eks_gpu_sandbox.real import catalog, kwok_types
from eks_gpu_sandbox.real.kwok_admission import with_expected_resources
from eks_gpu_sandbox.state import Sandbox


def overlay(pool, slots, valid="True"):
    requirements = [{"key": "karpenter.sh/nodepool", "operator": "In", "values": [pool]}]
    return {
        "spec": {"requirements": requirements, "capacity": {"nvidia.com/gpu": slots}},
        "status": {"conditions": [{"type": "ValidationSucceeded", "status": valid}]},
    }


def test_instance_types_have_their_physical_gpus():
    types = {one["name"]: one for one in kwok_types.instance_types(["us-east-1a"])}

    gpus = {
        name: types[name]["resources"].get("nvidia.com/gpu") for name in ("g6.12xlarge", "p5.48xlarge", "m7g.large")
    }
    assert gpus == {"g6.12xlarge": "4", "p5.48xlarge": "8", "m7g.large": None}
    assert types["m7g.large"]["architecture"] == "arm64"


@pytest.mark.parametrize(
    ("overlays", "slots"),
    [([overlay("a", "4"), overlay("b", "7")], "4"), ([overlay("b", "7")], "1"), ([overlay("a", "4", "False")], "1")],
)
def test_a_claim_expects_only_what_its_own_valid_overlay_says(overlays, slots):
    claim = {"metadata": {"labels": {"karpenter.sh/nodepool": "a"}}}

    changes = with_expected_resources(claim, {"cpu": "8", "nvidia.com/gpu": "1"}, overlays)

    assert changes["/status/allocatable"] == {"cpu": "8", "nvidia.com/gpu": slots}


def test_only_karpenters_controller_image_runs_karpenter(tmp_path):
    (sandbox := Sandbox(tmp_path)).remember("real", [catalog.KARPENTER])

    assert catalog.image_for(sandbox, {"image": "mirror.invalid:5000/karpenter/controller:1.14.1@sha256:00"})
    assert not catalog.image_for(sandbox, {"image": "mirror.invalid:5000/ingress-nginx/controller:1.14.1"})


@pytest.mark.parametrize(
    ("group", "kind", "plural"),
    [("karpenter.sh", "NodeOverlay", "nodeoverlays"), ("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses")],
)
def test_a_permissive_crd_has_upstreams_plural_and_scope(group, kind, plural):
    spec = crds.permissive(group, "v1", kind)["spec"]

    assert (spec["names"]["plural"], spec["scope"]) == (plural, "Cluster")
