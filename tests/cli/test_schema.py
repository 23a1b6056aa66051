import json
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from eks_gpu.cli import main
from eks_gpu.stackfile.schema import stack_file_schema
from eks_gpu.stackfile.yaml_tree import load_yaml
from tests.support.stack_files import FORMS, SECURE, stack_text

ROOT = Path(__file__).parents[2]
SHORTHANDS = stack_text(
    f"hook: {SECURE}\nmonitoring: {{alerts: {{slack: hook}}}}\ncluster: {{addons: {{aws-efs-csi-driver: }}}}",
    pool="nodes: 2, capacity: spot, taints: [a=b:NoSchedule, {key: c}]",
    service="replicas: 2, cpu: 2",
)
ACCEPTED = {
    **{file.name: file.read_bytes() for file in (ROOT / "stacks").glob("Pulumi.*.yaml")},
    **{name: text for name, text in FORMS.items() if name != "JSON in a string"},
    "shorthands": SHORTHANDS,
}


def marked(tmp_path, text):
    file = tmp_path / "stack.yaml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    errors = Draft7Validator(stack_file_schema()).iter_errors(load_yaml(file).plain())
    return {".".join(map(str, error.absolute_path)) for error in errors}


def test_the_command_prints_a_valid_schema_with_the_projects_prefix(tmp_path, monkeypatch, capsys):
    (tmp_path / "Pulumi.yaml").write_text("name: acme\n")
    monkeypatch.chdir(tmp_path)
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    Draft7Validator.check_schema(schema)
    assert {"acme:gpuPools", "eks-gpu:gpuPools", "gpuPools"} <= set(schema["properties"]["config"]["properties"])


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_check_accepts_is_not_marked(tmp_path, name):
    assert marked(tmp_path, ACCEPTED[name]) == set()


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (stack_text(pool="sharring: {}"), "config.eks-gpu:gpuPools.p"),
        (stack_text(pool="nodes: {max: 1, mim: 0}"), "config.eks-gpu:gpuPools.p.nodes"),
        (stack_text(pool="sharing: {mode: slices}"), "config.eks-gpu:gpuPools.p.sharing.mode"),
        (stack_text(pool="sharing: {replicas: 2}"), "config.eks-gpu:gpuPools.p.sharing"),
        (stack_text(pool="diskGib: 1"), "config.eks-gpu:gpuPools.p.diskGib"),
        (stack_text(pool="taints: [{key: a, efect: b}]"), "config.eks-gpu:gpuPools.p.taints.0"),
        (stack_text("eks-gpu:budgit: {monthlyUsd: 1}"), "config.eks-gpu:budgit"),
        (stack_text("tags: {a: 1.10}"), "config.tags.a"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_mistake_is_marked_where_it_is(tmp_path, text, place):
    assert marked(tmp_path, text) == {place}


def test_the_reference_is_current():
    generator = runpy.run_path(str(ROOT / "scripts/stack_file_reference.py"))
    page = (ROOT / "docs/reference/stack-file.md").read_text(encoding="utf-8")
    assert page == generator["current_page"](), "Run: python scripts/stack_file_reference.py"
    assert "| `gpuPools.*.diskGib` | `200` |" in page
    assert "| `cpuPools.*.diskGib` | `100` |" in page
    assert page.count(".provisioner` |") == page.count("| `{gpuPools,cpuPools}.*.provisioner` | `managed` |") == 1
    assert "Choices: `time-slicing`, `mps`, `mig`." in page
