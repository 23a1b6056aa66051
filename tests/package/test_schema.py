import json
import re
from typing import NotRequired, TypedDict

import pulumi
import pytest
from pydantic import Field

from eks_gpu.package import schema
from eks_gpu.package.schema import PLATFORM, package_schema
from eks_gpu.spec.base import Spec
from eks_gpu.spec.platform import PlatformSpec
from eks_gpu.stackfile.key_types import keys_of
from tests.support.package_names import RECORD, promises, written

SCHEMA = package_schema()
OBJECTS = {token.rpartition(":")[2]: kind for token, kind in SCHEMA["types"].items() if "properties" in kind}


def parts(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(item)


@pytest.mark.parametrize(
    "line",
    [
        "GpuPlatformArgs.gpuPools: map<GpuPoolSpec>",
        "GpuPlatformArgs.helmValues?: map<map<Any>>",
        "GpuPoolSpec.nodes?: integer | NodeRange",
        "CpuPoolSpec.instanceType: string",
        "GpuPoolSpec.taints?: list<string | Taint>",
        "CapacitySpec.start?: string",
        "SharingSpec.mode: string | SharingMode",
        "SharingMode.TimeSlicing = time-slicing",
        "TeamSpec.pools?: map<integer | map<integer>>",
        "TritonSpec.expose?: string | HttpsSpec",
        "GpuPlatform.privateSubnetIds: list<string>",
        "GpuPlatform.pools: map<PoolOutputs>",
        "PoolSlotOutputs.gpuMemoryGib: number",
    ],
)
def test_a_key_takes_the_forms_of_the_stack_file(line):
    assert line in set(promises())


def test_a_new_key_and_a_new_output_need_no_work(monkeypatch):
    class QueueSpec(Spec):
        """A queue."""

        max_jobs: int = Field(default=3, description="Jobs at a time.")

    class Larger(PlatformSpec):
        queues: dict[str, QueueSpec] = Field(default_factory=dict, description="By name.")

    class Outputs(TypedDict):
        queueArns: NotRequired[dict[str, pulumi.Input[str]]]

    monkeypatch.setattr(schema, "PlatformSpec", Larger)
    monkeypatch.setattr(schema, "PlatformOutputs", Outputs)
    assert {
        "GpuPlatformArgs.queues?: map<QueueSpec>",
        "QueueSpec.maxJobs?: integer",
        "GpuPlatform.queueArns?: map<string>",
    } <= set(promises())
    jobs = package_schema()["types"]["eks-gpu:index:QueueSpec"]["properties"]["maxJobs"]
    assert jobs == {"type": "integer", "description": "Jobs at a time. Default: 3."}


def test_the_arguments_are_the_stack_files_keys_and_the_secrets():
    arguments = SCHEMA["resources"][PLATFORM]["inputProperties"]
    assert arguments.keys() == keys_of(PlatformSpec).keys() - {"region"} | {"secrets"}
    assert (arguments["secrets"]["secret"], written(arguments["secrets"])) == (True, "map<string>")


def test_no_released_name_or_type_has_changed():
    released, now = set(RECORD.read_text().splitlines()), set(promises())
    # A union may gain a form.
    assert sorted(old for old in released - now if not any(new.startswith(f"{old} | ") for new in now)) == []
    owners = {line.partition(".")[0] for line in released if not re.match(r"GpuPlatform\.|\w+Outputs\.", line)}
    newly_required = [line for line in now - released if re.match(r"\w+\.\w+:", line) and line.split(".")[0] in owners]
    assert [line for line in newly_required if line.partition(" | ")[0] not in released] == []


def test_every_reference_leads_to_a_type():
    assert set(re.findall(r'"#/types/([^"]+)"', json.dumps(SCHEMA))) == SCHEMA["types"].keys()


def test_no_union_loses_a_form_in_go():
    """Its generator takes a union that holds an enum for text."""
    for union in (part["oneOf"] for part in parts(SCHEMA) if "oneOf" in part):
        if any("enum" in SCHEMA["types"].get(form.get("$ref", "").removeprefix("#/types/"), {}) for form in union):
            assert (len(union), union[0]) == (2, {"type": "string"})


def test_no_name_clashes_with_what_an_sdk_generates():
    """The generators escape keywords such as `public`. These are members and types of their own."""
    members = {"pulumi", "elementType", "empty", "builder", "getClass", "hashCode", "toString", "notify", "wait"}
    platform = SCHEMA["resources"][PLATFORM]
    for owner, kind in OBJECTS.items():
        assert not (members | {owner[0].lower() + owner[1:]}) & kind["properties"].keys(), owner
    assert not (members | {"id", "urn", "opts"}) & {*platform["properties"], *platform["inputProperties"]}
    names = [token.rpartition(":")[2].lower() for token in (*SCHEMA["types"], PLATFORM, ":Provider", ":Utilities")]
    generated = [name + end for name in names for end in ("", "args", "array", "input", "map", "output", "ptr")]
    assert len(set(generated)) == len(generated)
    for words in (kind["enum"] for kind in SCHEMA["types"].values() if "enum" in kind):
        assert len({word["name"] for word in words}) == len(words)
