"""The shipped GitHub workflows. Nothing here runs on GitHub: they are linted, and their scripts run against stubs."""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from eks_gpu_sandbox.programs import program_path
from tests.support.policy_cases import aws, findings

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
WORKFLOWS = {file.stem: yaml.safe_load(file.read_text()) for file in FILES}
STEPS = [step for flow in WORKFLOWS.values() for job in flow["jobs"].values() for step in job.get("steps", ())]


def run_step(name, folder, stubs, **variables):
    for program, script in stubs.items():
        (folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (folder / program).chmod(0o755)
    [script] = [step["run"] for step in STEPS if step.get("name") == name]
    environment = {"PATH": f"{folder}{os.pathsep}{os.defpath}", **variables}
    return subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.sandbox
def test_actionlint_accepts_them():
    done = subprocess.run([program_path("actionlint"), *FILES], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_expression_is_pasted_into_a_script():
    assert [step["run"] for step in STEPS if "${{" in step.get("run", "")] == []


def test_the_only_write_permission_is_the_oidc_token():
    for flow in WORKFLOWS.values():
        for holder in (flow, *flow["jobs"].values()):
            granted = holder.get("permissions", flow["permissions"])
            assert {name for name, access in granted.items() if access != "read"} <= {"id-token"}


def test_a_forks_pull_request_is_checked_with_no_secret_and_gets_no_preview():
    text = (ROOT / ".github" / "workflows" / "check.yml").read_text()
    assert "eks-gpu check" in text
    assert "eks-gpu policy" in text
    assert not any(word in text for word in ("secrets.", "vars.", "id-token", "environment:"))
    assert "head.repo.full_name == github.repository" in WORKFLOWS["preview"]["jobs"]["preview"]["if"]
    assert not any("pull_request_target" in file.read_text() for file in FILES)


@pytest.mark.parametrize("command", ["preview", "up"])
def test_pulumi_runs_with_the_policy_pack_and_keeps_its_preview(tmp_path, command):
    done = run_step("Run Pulumi", tmp_path, {"pulumi": 'printf "%s\\n" "$@"'}, COMMAND=command, STACK="two words")
    words = done.stdout.splitlines()
    assert words[0] == command
    assert words[words.index("--stack") + 1] == "two words"
    assert words[words.index("--policy-pack") + 1] == "policies"
    assert not {"--skip-preview", "-f"} & set(words)


SHA = "0123456789abcdef0123456789abcdef01234567"
BY_HAND = {
    "GITHUB_EVENT_NAME": "workflow_dispatch",
    "GITHUB_REF_PROTECTED": "true",
    "GITHUB_TRIGGERING_ACTOR": "ada",
    "GITHUB_SHA": SHA,
    "COMMIT": SHA[:7],
}


def approval(folder, stack, github, deployers=None, **changes):
    """Who may start `up`, or None if the job fails; and what it said."""
    (folder / "stacks").symlink_to(ROOT / "stacks")
    if deployers is not None:
        (folder / ".github").mkdir()
        (folder / ".github" / "deployers").write_text(deployers)
    (output := folder / "output").touch()
    variables = BY_HAND | changes | {"STACK": stack, "GITHUB_OUTPUT": str(output)}
    done = run_step("Require reviewers for a prod stack", folder, {"gh": github}, **variables)
    return None if done.returncode else output.read_text().strip().removeprefix("starter="), done.stdout


@pytest.mark.parametrize(
    ("stack", "github", "starter"),
    [
        ("dev", "exit 1", "*"),
        ("staging", "true", "*"),
        ("prod", "echo branch_policy; echo required_reviewers", "*"),
        ("prod", "echo branch_policy", None),
        ("prod", "exit 1", None),
        ("absent", "true", None),
    ],
)
def test_with_no_list_of_deployers_a_prod_stack_needs_reviewers(tmp_path, stack, github, starter):
    assert approval(tmp_path, stack, github)[0] == starter
    up = WORKFLOWS["deploy-stack"]["jobs"]["up"]
    assert up["needs"] == ["reviewers", "preview"]
    assert "needs.reviewers.outputs.starter == github.triggering_actor" in up["if"]


@pytest.mark.parametrize(
    ("github", "changes", "starter", "says"),
    [
        ("echo branch_policy", {}, "ada", ""),
        ("echo branch_policy", {"COMMIT": SHA}, "ada", ""),
        ("echo branch_policy", {"GITHUB_EVENT_NAME": "push"}, "", f"deploy.yml -f stack=prod -f commit={SHA}"),
        ("echo branch_policy", {"GITHUB_TRIGGERING_ACTOR": "ad"}, None, "ad is not in"),
        ("echo branch_policy", {"GITHUB_TRIGGERING_ACTOR": "bob"}, None, "bob is not in"),
        ("echo branch_policy", {"COMMIT": ""}, None, SHA),
        ("echo branch_policy", {"COMMIT": "fedcba9"}, None, SHA),
        ("echo branch_policy", {"COMMIT": "*******"}, None, SHA),
        ("echo branch_policy", {"GITHUB_REF_PROTECTED": "false"}, None, "Protect this branch"),
        ("true", {}, None, "environment to main"),
        ("exit 1", {}, None, "Cannot read"),
    ],
)
def test_with_no_reviewers_a_deployer_starts_the_run_for_one_commit(tmp_path, github, changes, starter, says):
    allowed, said = approval(tmp_path, "prod", github, "grace\r\n@Ada \r\n# bob\n\n", **changes)
    assert allowed == starter
    assert says in said


def test_a_refused_role_shows_the_subject_and_not_the_token(tmp_path):
    subject = "repo:acme@123456/gpu-platform@7890123:environment:prod"
    claims = base64.urlsafe_b64encode(json.dumps({"sub": subject}).encode()).decode().rstrip("=")
    stubs = {"curl": f"""echo '{{"value": "header.{claims}.signature"}}'""", "python": f'exec {sys.executable} "$@"'}
    done = run_step("Show the subject that the role must trust", tmp_path, stubs)
    assert (done.stdout.split()[-1], done.stderr) == (subject, "")
    assert claims not in done.stdout


def test_the_manuals_trust_policy_has_subjects_with_ids_and_passes_the_rules():
    [policy] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/guides/deploy.md").read_text(), re.DOTALL)
    assert len(re.findall(r'"repo:[\w-]+@\d+/[\w-]+@\d+:environment:', policy)) == 2
    assert findings("no-open-role-trust", aws("iam.Role", assumeRolePolicy=policy)) == []
