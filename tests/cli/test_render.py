import base64
import json
import shutil

import pytest
import yaml

from eks_gpu.cli import main
from eks_gpu.offline import DeclaredResource, Rehearsal
from eks_gpu.offline.files import rendered_files
from tests.support.mocks import ROOT
from tests.support.stacks import CHARTS, shipped


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copy(ROOT / "Pulumi.yaml", tmp_path)
    for folder in ("infra", "stacks", "models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_render_writes_what_the_projects_own_program_declares(project):
    with (project / "infra" / "__main__.py").open("a") as program:
        program.write(
            "import pulumi_aws\npulumi_aws.ssm.Parameter('mine', type='String', value=pulumi.Output.secret('x'))\n"
        )
    out = project / "out"
    (out / "values").mkdir(parents=True)
    for name in ("stale.yaml", "my-notes.yaml"):
        (out / "values" / name).write_text("{}")
    (out / ".rendered.json").write_text('["values/stale.yaml"]')

    assert main(["render", "prod", "--out", "out"]) == 0

    charts = {"gpu-operator", "kube-prometheus-stack", "cluster-autoscaler", "keda", "aws-efa-k8s-device-plugin"}
    assert {file.stem for file in (out / "values").iterdir()} == charts | {"my-notes"}
    assert [json.loads(file.read_text())["panels"] != [] for file in (out / "dashboards").iterdir()] == [True] * 5
    objects = [o for file in (out / "manifests").iterdir() for o in yaml.safe_load_all(file.read_text())]
    assert {("Deployment", "embedder"), ("Job", "nccl-train")} <= {(o["kind"], o["metadata"]["name"]) for o in objects}
    resources = json.loads((out / "resources.json").read_text())
    urns = {resource["urn"] for resource in resources}
    assert all(
        r.keys() == {"urn", "type", "name", "inputs", "dependencies"} and {*r["dependencies"]} <= urns
        for r in resources
    )
    assert "urn:pulumi:prod::eks-gpu::eks-gpu:index:GpuPlatform$eks-gpu:index:Network$aws:ec2/vpc:Vpc::prod" in urns
    assert [r["inputs"]["value"] for r in resources if r["name"] == "mine"] == ["[secret]"]


def test_a_secret_in_plain_text_is_masked_wherever_it_goes_and_told_of(project, capsys):
    stack, secret = project / "stacks" / "Pulumi.dev.yaml", "an-example-value"
    document = yaml.safe_load(stack.read_text())
    config = document["config"]
    config["eks-gpu:gpuPools"]["small"] |= {"userData": f"TOKEN={secret}", "labels": {"token": secret}}
    service = {"pool": "small", "models": "s3://acme-models/s", "expose": "vpc", "env": {"PGPASSWORD": secret}}
    config["eks-gpu:triton"] = {"s": service | {"command": ["serve"], "args": ["--api-key", secret]}}
    config["eks-gpu:tags"] = {"apiToken": secret}
    config["eks-gpu:helmValues"] = {"kube-prometheus-stack": {"grafana": {"adminPassword": secret}}}
    stack.write_text(yaml.safe_dump(document))

    assert main(["render", "dev", "--out", "out"]) == 0

    said = capsys.readouterr()
    texts = [file.read_text() for file in (project / "out").rglob("*") if file.is_file()]
    resources = json.loads((project / "out" / "resources.json").read_text())
    scripts = [base64.b64decode(r["inputs"].get("userData", "")).decode() for r in resources]
    assert [text for text in (*texts, *scripts, *said) if secret in text] == []
    assert any("TOKEN=[secret]" in script for script in scripts)
    assert said.err.count("in plain text. It is masked here") == 1


def test_a_refused_stack_writes_nothing(project, capsys):
    stack = project / "stacks" / "Pulumi.dev.yaml"
    stack.write_text(stack.read_text().replace("g6.xlarge", "g6.xlarg"))
    assert main(["render", "dev", "--out", "out"]) == 1
    assert "gpuPools.small.instanceType" in capsys.readouterr().err
    assert not (project / "out").exists()


def test_a_broken_program_is_reported_with_its_line(project, capsys):
    (project / "infra" / "__main__.py").write_text("pools = {}\npools['llm']\n")
    assert main(["render", "dev", "--out", "out"]) == 1
    assert capsys.readouterr().err.splitlines()[1:] == ["line 2: KeyError: 'llm'"]


def test_text_that_kubectl_would_read_as_something_else_is_quoted():
    data = {"a": "1e3", "b": "y", "c": "0o17", "d": "12345e78"}
    inputs = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "../c", "labels": None}, "data": data}
    resource = DeclaredResource("urn", "kubernetes:core/v1:ConfigMap", "c", inputs, [], {}, None, None, True, {})
    files = rendered_files(Rehearsal([resource, resource], {}), [])
    assert list(files)[1:] == ["manifests/configmap-..-c.yaml", "manifests/configmap-..-c-2.yaml"]
    assert all(f"{key}: '{text}'" in files["manifests/configmap-..-c.yaml"] for key, text in data.items())


def test_a_stack_with_every_part_renders():
    files = rendered_files(shipped("everything"), [])
    assert {f"values/{chart}.yaml" for chart in CHARTS} <= files.keys()
