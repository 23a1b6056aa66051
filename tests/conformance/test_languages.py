"""examples/typescript and examples/yaml add the component package, and deploy it in turn to one sandbox."""

import json
import shutil
from base64 import b64encode
from contextlib import contextmanager

import pytest

from eks_gpu_sandbox.programs import PROGRAMS_VARIABLE
from eks_gpu_sandbox.real import catalog
from tests.conformance.programs import program
from tests.support.deployment import REPOSITORY, Deployment

# The engine and its language hosts are what is judged here, so the cluster's controllers stay simulated.
_PROGRAMS = (*catalog.FILES[catalog.ENGINE], "pulumi-language-nodejs", "pulumi-language-yaml")
_REST_OF_THE_SOURCE = (
    "package",
    "components",
    "sandbox",
    "docs",
    ".github",
    "pyproject.toml",
    "constraints.txt",
    "README.md",
)
_KEY = "correct-horse-0192"
_MISSPELT = "  'g6.2xlage' is not in the catalog of GPU types. Did you mean g6.2xlarge?"
_OTHER_TEAM = """
import pulumi
from eks_gpu import PlatformReference

pulumi.export("selector", PlatformReference("organization/gpus-yaml/dev").pool("notebooks").scheduling().node_selector)
"""
# The two classes save installing the whole SDK of AWS.
_BESIDE_OTHER_RESOURCES = """
import * as eksgpu from "@pulumi/eks-gpu";
import * as pulumi from "@pulumi/pulumi";

class Aws extends pulumi.ProviderResource {}
class Vpc extends pulumi.CustomResource {}

const aws = new Aws("aws", "west", { region: "us-west-2", profile: "gpus" });
const vpc = new Vpc("aws:ec2/vpc:Vpc", "other", { cidrBlock: "10.9.0.0/16" });
new eksgpu.GpuPlatform("dev", {
    environment: "dev",
    gpuPools: { embed: { instanceType: "g6.2xlarge", nodes: 1 } },
    ARGUMENTS
}, { OPTIONS });
"""


class Example:
    def __init__(self, cloud, folder, source):
        self.cloud, self.folder = cloud, cloud.root / "examples" / folder
        self.source = self.folder / source

    def pulumi(self, *arguments, **options):
        return self.cloud.run("pulumi", "-C", self.folder, *arguments, "--color", "never", **options)

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json").stdout)

    def state(self, *flags):
        return self.pulumi("stack", "export", *flags).stdout

    def resources(self):
        state = json.loads(self.state("--show-secrets"))  # each update encrypts them anew
        return {one["urn"]: one.get("inputs") for one in state["deployment"]["resources"]}

    @contextmanager
    def written(self, text):
        original = self.source.read_text()
        try:
            self.source.write_text(text)
            yield
        finally:
            self.source.write_text(original)

    def check_refusal(self, pool):
        before = self.resources(), self.outputs()
        with self.written(self.source.read_text().replace("g6.2xlarge", "g6.2xlage")):
            result = self.pulumi("up", "--yes", "--skip-preview", "--refresh=false", check=False)
        said = "\n".join(line.removeprefix("    ") for line in result.stdout.splitlines())
        assert result.returncode
        assert f"The configuration is refused.\ngpuPools.{pool}.instanceType\n{_MISSPELT}" in said
        assert "Traceback" not in said + result.stderr
        assert (self.resources(), self.outputs()) == before


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    deployment, programs = Deployment(tmp_path_factory.mktemp("languages").resolve()), tmp_path_factory.mktemp("bin")
    for name in _PROGRAMS:
        assert program(name).exists(), f"{PROGRAMS_VARIABLE} lacks {name}"
        (programs / name).symlink_to(program(name))
    for name in _REST_OF_THE_SOURCE:
        if (REPOSITORY / name).is_dir():
            ignored = shutil.ignore_patterns("venv", "__pycache__")
            shutil.copytree(REPOSITORY / name, deployment.root / name, ignore=ignored)
        else:
            shutil.copy(REPOSITORY / name, deployment.root)
    deployment.environment[PROGRAMS_VARIABLE] = str(programs)
    try:
        deployment.cli("sandbox", "up", "--empty")
        yield deployment
    finally:
        deployment.stop()


class TestYaml:
    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, cloud):
        example = Example(cloud, "yaml", "Pulumi.yaml")
        example.pulumi("package", "add", "../../package")
        example.pulumi("up", "--yes", "--skip-preview")
        yield example
        example.pulumi("destroy", "--yes", "--skip-preview", "--refresh=false")

    def test_the_short_forms_reach_aws(self, example, cloud):
        (group,) = (one for one in cloud.node_groups() if one["labels"].get("eks-gpu/pool") == "notebooks")
        assert (group["capacityType"], group["scalingConfig"]["minSize"]) == ("SPOT", 1)
        assert example.outputs()["slotsPerNode"] == 4

    def test_a_preview_shows_no_change(self, example):
        assert "unchanged" in example.pulumi("preview", "--expect-no-changes").stdout

    def test_a_bad_argument_is_refused(self, example):
        example.check_refusal("notebooks")

    def test_another_team_refers_to_the_stack(self, example, cloud):
        team = Example(cloud, "consumer", "__main__.py")
        with team.written(_OTHER_TEAM):
            team.pulumi("up", "--yes", "--skip-preview")
        assert team.outputs() == {"selector": {"eks-gpu/pool": "notebooks"}}

    @pytest.mark.parametrize("language", ["nodejs", "python"])
    def test_an_sdk_is_generated_with_no_warning(self, example, language, tmp_path):
        result = example.pulumi("package", "gen-sdk", "../../package", "--language", language, "--out", tmp_path)
        assert "warning" not in (result.stdout + result.stderr).lower()
        sources = [file for file in tmp_path.rglob("*") if file.suffix in (".py", ".ts")]
        assert any("class GpuPlatform" in file.read_text() for file in sources)
        for file in tmp_path.rglob("*.py"):
            compile(file.read_text(), file, "exec")


class TestTypeScript:
    @pytest.fixture(scope="class")
    @classmethod
    def example(cls, cloud):
        example = Example(cloud, "typescript", "index.ts")
        example.pulumi("package", "add", "../../package")
        example.pulumi("config", "set", "--secret", "embedderKey", _KEY)
        example.pulumi("up", "--yes", "--skip-preview")
        return example

    def test_the_projects_model_is_served_and_its_key_stays_secret(self, example, cloud):
        s3 = cloud.aws("s3")
        listed = [s3.list_objects_v2(Bucket=bucket["Name"]) for bucket in s3.list_buckets()["Buckets"]]
        assert any(one["Key"].endswith("config.pbtxt") for page in listed for one in page.get("Contents", ()))
        assert example.outputs()["endpoint"] == "http://embedder.inference.svc.cluster.local:8000"
        encoded = b64encode(_KEY.encode()).decode()
        assert encoded in cloud.kubectl("get", "secrets", "-n", "inference", "-o", "json").stdout
        state = example.state()
        assert _KEY not in state
        assert encoded not in state

    def test_a_preview_shows_no_change(self, example):
        assert "unchanged" in example.pulumi("preview", "--expect-no-changes").stdout

    def test_a_bad_argument_is_refused(self, example):
        example.check_refusal("embed")

    def test_a_wrong_type_does_not_compile(self, example):
        with example.written(example.source.read_text().replace("replicas: 4", 'replicas: "four"')):
            result = example.pulumi("preview", "--refresh=false", check=False)
        assert "TS2322" in result.stdout

    def test_an_unknown_argument_is_put_off_only_before_the_first_deployment(self, example):
        text = _BESIDE_OTHER_RESOURCES.replace("ARGUMENTS", "tags: { peer: vpc.id }").replace("OPTIONS", "")
        with example.written(text), other_stack(example) as new:
            first = example.pulumi("preview", *new).stdout
            later = example.pulumi("preview", "--stack", "dev", "--refresh=false", check=False)
        assert "not known yet: tags.peer" in first
        assert later.returncode
        assert "Deploy that resource first" in later.stdout

    def test_the_callers_provider_makes_every_aws_resource(self, example):
        text = _BESIDE_OTHER_RESOURCES.replace("ARGUMENTS", "").replace("OPTIONS", "providers: [aws], protect: true")
        with example.written(text), other_stack(example) as new:
            steps = json.loads(example.pulumi("preview", "--json", *new).stdout)["steps"]
        made = [step["newState"] for step in steps if "GpuPlatform$" in step["urn"] and "$aws:" in step["urn"]]
        assert {(one["provider"].split("::")[3], one["protect"]) for one in made} == {("west", True)}
        zones = {one["inputs"]["availabilityZone"] for one in made if one["type"] == "aws:ec2/subnet:Subnet"}
        assert {zone[:-1] for zone in zones} == {"us-west-2"}


@contextmanager
def other_stack(example):
    """The flags for a stack that was never deployed."""
    file = example.folder / "Pulumi.new.yaml"
    shutil.copy(example.folder / "Pulumi.dev.yaml", file)
    try:
        yield "--stack", "new"
    finally:
        file.unlink()
