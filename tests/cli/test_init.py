import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
import yaml

from eks_gpu.cli import main
from eks_gpu.cli.init import install_source
from eks_gpu.cli.project_template import PACKAGED
from eks_gpu.observability.alerts import ALERTS

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_new_project_has_the_repositorys_own_files_and_passes_check(tmp_path, monkeypatch):
    assert main(["init", str(tmp_path / "new/platform")]) == 0
    monkeypatch.chdir(tmp_path / "new/platform")
    files = contents(Path.cwd())
    for name in ("infra/__main__.py", "stacks/Pulumi.prod.yaml", ".github/workflows/check.yml"):
        assert files[name] == (ROOT / name).read_bytes()
    assert any(name.endswith("config.pbtxt") for name in files)
    assert not any("eks_gpu_policies" in name or "__pycache__" in name for name in files)
    assert ".github/workflows/test.yml" not in files
    assert main(["check"]) == 0


@pytest.mark.parametrize(
    ("folder", "options", "name"),
    [
        ("gpu-platform", [], "gpu-platform"),
        ("My GPUs (v2.1)", [], "My-GPUs-v2-1"),
        ("2027", [], "2027"),
        ("no", [], "no"),
        ("aws", ["--name", "inference"], "inference"),
    ],
)
def test_a_project_has_its_own_name(tmp_path, folder, options, name):
    assert main(["init", str(tmp_path / folder), *options]) == 0
    ours = yaml.safe_load((ROOT / "Pulumi.yaml").read_text())
    assert yaml.safe_load((tmp_path / folder / "Pulumi.yaml").read_text()) == ours | {"name": name}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["aws"], "--name"),
        (["推理"], "--name"),
        (["new", "--name", "a: b"], "letters, digits"),
        (["new", "--name", ""], "letters, digits"),
        (["new", "--example", "regulatd"], "Did you mean regulated?"),
        (["new", "--example", "../../stacks/dev"], "There is no example"),
    ],
)
def test_a_bad_name_is_refused_before_anything_is_written(tmp_path, monkeypatch, capsys, arguments, said):
    monkeypatch.chdir(tmp_path)
    assert main(["init", *arguments]) == 2
    assert said in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("example", "stack"),
    [
        ("product", "prod"),
        ("existing", "staging"),
        ("regulated", "prod"),
        ("storage", "dev"),
        ("research", "dev"),
        ("large-model", "dev"),
        ("spot", "dev"),
    ],
)
def test_an_example_is_one_stack_that_passes_check(tmp_path, monkeypatch, example, stack):
    assert main(["init", str(tmp_path / "acme"), "--example", example]) == 0
    monkeypatch.chdir(tmp_path / "acme")
    assert list(contents(Path("stacks"))) == [f"Pulumi.{stack}.yaml"]
    assert f"eks-gpu sandbox up {stack} " in Path("README.md").read_text()
    assert main(["check"]) == 0


def test_the_research_projects_inference_service_names_its_own_team_and_pool(tmp_path):
    assert main(["init", str(tmp_path), "--example", "research", "--name", "acme"]) == 0
    config = yaml.safe_load((tmp_path / "stacks/Pulumi.dev.yaml").read_text())["config"]
    text = (tmp_path / "examples/kserve/inference-service.yaml").read_text()

    team = re.findall(r"kubectl -n (\S+)", text)[0]
    _, pool, profile = yaml.safe_load(text)["spec"]["predictor"]["model"]["runtime"].split("-")

    assert profile in config["eks-gpu:cluster"]["teams"][team]["pools"][pool]


def test_the_readmes_command_for_a_secret_overwrites_its_placeholder(tmp_path):
    assert main(["init", str(tmp_path / "acme"), "--example", "product"]) == 0
    readme = (tmp_path / "acme/README.md").read_text()
    assert readme.index("pulumi login") < readme.index("pulumi config set --secret assistantKey\n")
    config = yaml.safe_load((tmp_path / "acme/stacks/Pulumi.prod.yaml").read_text())["config"]
    assert [key for key in config if key.endswith("assistantKey")] == ["acme:assistantKey"]


def test_alerts_lead_to_a_runbook_in_the_project_which_needs_no_other_page(tmp_path):
    assert main(["init", str(tmp_path / "acme")]) == 0
    for alert in ALERTS:
        page, _, anchor = alert.as_rule(None)["annotations"]["runbook"].partition("#")
        assert re.search(rf"(?im)^#+ {anchor}$", text := (tmp_path / "acme" / page).read_text())
    assert re.findall(r"\]\((?!#|https:)[^)]*\)", text) == []


@pytest.mark.parametrize("existing", ["Pulumi.yaml", "stacks/Pulumi.prod.yaml", "infra"])
def test_a_clash_stops_init_before_it_writes_anything(tmp_path, capsys, existing):
    (tmp_path / existing).parent.mkdir(exist_ok=True)
    (tmp_path / existing).write_text("mine")
    assert main(["init", str(tmp_path)]) == 1
    assert existing in capsys.readouterr().err
    assert contents(tmp_path) == {existing: b"mine"}


def test_a_repositorys_own_readme_and_requirements_are_kept(tmp_path, capsys):
    for name in ("README.md", "requirements.txt"):
        (tmp_path / name).write_text("mine")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "README.md").read_text() == (tmp_path / "requirements.txt").read_text() == "mine"
    assert "Add this line to requirements.txt" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (None, None),
        ({"url": "file:///src/eks-gpu", "dir_info": {"editable": True}}, "file:///src/eks-gpu"),
        ({"url": "file:///src/x", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, "git+file://localhost/src/x@abc"),
        (
            {"url": "ssh://git@example.com/x", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "gpu"},
            "git+ssh://git@example.com/x@abc#subdirectory=gpu",
        ),
    ],
)
def test_the_source_is_the_one_that_the_installer_recorded(record, source):
    assert install_source(record and json.dumps(record)) == source


def test_the_wheel_is_told_to_hold_what_init_copies():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["force-include"] == {name: f"eks_gpu_template/{name}" for name in PACKAGED}


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.sandbox
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_elsewhere_init_writes_a_project_that_passes_check_and_policy(tmp_path, route):
    source, scripts = tmp_path / "source", tmp_path / "venv/bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".venv", ".git", ".sandbox", "*cache*"))
    # The new environment borrows this one's dependencies, but not the .pth file that points at the checkout.
    venv.create(tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *options, source, cwd=tmp_path)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        for step in (("init",), ("add", "."), ("commit", "-m", "Release")):
            run(*git, *step, cwd=source)
        url = f"git+{source.as_uri()}"
    run(scripts / "python", "-m", "pip", "install", *options, "--ignore-installed", url, cwd=tmp_path)

    project = tmp_path / "project"
    run(scripts / "eks-gpu", "init", project, cwd=tmp_path)
    run(
        scripts / "python",
        "-m",
        "pip",
        "install",
        *options,
        "--ignore-installed",
        "-r",
        "requirements.txt",
        cwd=project,
    )
    shutil.rmtree(source)
    assert str(packages) in run(scripts / "python", "-c", "import eks_gpu; print(eks_gpu.__file__)", cwd=project)
    run(scripts / "eks-gpu", "init", tmp_path / "example", "--example", "product", cwd=tmp_path)
    assert main(["init", str(tmp_path / "editable")]) == 0
    assert contents(project).keys() == contents(tmp_path / "editable").keys()
    assert "sandbox: ok" in run(scripts / "eks-gpu", "check", cwd=project)
    assert json.loads(run(scripts / "eks-gpu", "policy", "--json", "sandbox", cwd=project))["ok"]
