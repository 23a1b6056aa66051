import json
import subprocess
import sys

import pytest

from eks_gpu.cli import main
from eks_gpu.cli.dispatch import COMMANDS
from tests.support.stack_files import HEAD, stack_text, write_stack

POOLS = """\
  gpuPools:
    embed: {instanceType: g6.xlarge, nodes: {max: 8}, sharing: {mode: time-slicing, replicas: 4}}
    llm: {instanceType: p4d.24xlarge, nodes: 1, sharing: {mode: mig, profiles: {3g.20gb: 1, 1g.5gb: 4}}}
    train:
      instanceType: p5.48xlarge
      fabric: efa
      zones: [us-east-1a]
      nodes: 2
      capacity: {capacityBlock: cr-0123456789abcdef0, start: 2091-01-05, end: 2091-01-07}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_stack(tmp_path, HEAD + POOLS, name="good")
    write_stack(tmp_path, stack_text(pool="diskGb: 100"), name="bad")
    monkeypatch.chdir(tmp_path)


def test_an_accepted_stack_shows_slots_and_cost_in_eighty_columns(capsys):
    assert main(["check", "good"]) == 0
    lines = capsys.readouterr().out.splitlines()
    text = " ".join(" ".join(lines).split())
    # A g6.xlarge costs $0.8048 an hour: a quarter for each slot, and 8 x 730 hours at the maximum.
    assert "embed g6.xlarge 1 L4 0-8 sliced x4 4 ~5.5 0.201" in text
    assert "Pool embed $0 $4,700" in text
    assert "MIG 1g.5gb 32" in text
    assert "MIG 3g.20gb 8" in text
    assert "2 nodes for 48 hours" in text
    assert "Control plane $73 $73" in text
    assert "list prices of 20" in text
    assert max(len(line) for line in lines if not line.startswith("  ")) <= 80


def test_a_refusal_gives_file_line_key_and_fix(capsys):
    assert main(["check", "bad"]) == 1
    assert capsys.readouterr().out == (
        "stacks/Pulumi.bad.yaml:5  gpuPools.p.diskGb\n"
        "  There is no such key. Did you mean `diskGib`?\n\n"
        "bad: refused, 1 error\n"
    )


def test_json_is_one_line_for_each_stack_in_the_order_given(capsys):
    assert main(["check", "--json", "good", "stacks/Pulumi.bad.yaml"]) == 1
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    assert (good["stack"], good["ok"], good["errors"]) == ("good", True, [])
    embed = {"slotsPerNode": {"nvidia.com/gpu": 4}, "efaPerNode": 0, "hourlyUsdPerNode": 0.8048}
    assert (good["pools"]["embed"], good["pools"]["train"]["efaPerNode"]) == (embed, 32)
    assert good["monthlyUsd"]["max"] - good["monthlyUsd"]["min"] > 8 * 730 * 0.8048
    message = "There is no such key. Did you mean `diskGib`?"
    error = {"code": "unknown-key", "path": "gpuPools.p.diskGb", "line": 5, "message": message}
    assert bad == {"stack": "bad", "ok": False, "errors": [error], "warnings": []}


def test_no_argument_means_every_stack(capsys):
    assert main(["check", "--json"]) == 1
    assert [json.loads(line)["stack"] for line in capsys.readouterr().out.splitlines()] == ["bad", "good"]


@pytest.mark.parametrize("arguments", [["check", "good", "gone"], ["check", "--jsn"], ["chek"], []])
def test_wrong_usage_exits_with_two(capsys, arguments):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert (printed.out, bool(printed.err)) == ("", True)


def test_github_gets_annotations_relative_to_the_repository_and_json_stays_json(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    write_stack(tmp_path, stack_text(pool='labels: {"a,b:c": x}, nodes: 100%'), name="bad")
    main(["check", "--json", "bad"])
    printed = capsys.readouterr()
    assert not json.loads(printed.out)["ok"]
    start = f"::error file={tmp_path.name}/stacks/Pulumi.bad.yaml,line=5,title=gpuPools.p."
    assert f"{start}nodes::Write a whole number with no unit, not '100%25'.\n" in printed.err
    assert f"{start}labels.a%2Cb%3Ac::" in printed.err


def test_text_from_the_file_cannot_act_on_a_terminal_or_on_github(tmp_path, capsys):
    write_stack(tmp_path, stack_text(pool=r'"\e[2J\n::add-mask::[red]": 1'), name="bad")
    main(["check", "bad"])
    assert "gpuPools.p.\\x1b[2J\\n::add-mask::[red]\n" in capsys.readouterr().out


def test_check_loads_neither_pulumi_nor_other_heavy_libraries():
    script = "import sys; from eks_gpu.cli import main; main(['check']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "good: ok" in printed
    assert not {"pulumi", "boto3", "kubernetes", "rich", "ssl"} & set(printed.splitlines()[-1].split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    assert main([command, "--help"]) == 0
    assert f"Usage: eks-gpu {command}" in capsys.readouterr().out


def test_a_cpu_pool_is_shown_with_what_its_nodes_have_free(tmp_path, capsys):
    write_stack(tmp_path, stack_text("eks-gpu:cpuPools: {db: {instanceType: r7g.2xlarge, nodes: 3}}"), name="cpu")
    assert main(["check", "cpu"]) == main(["check", "cpu", "--json"]) == 0
    *lines, figures = capsys.readouterr().out.splitlines()
    # 8 vCPUs less 90m for the kubelet and 200m for daemons; 92.5% of 64 GiB less 993 and 512 MiB for the same.
    assert "db r7g.2xlarge arm64 3 7.7 57.7 0.428" in [" ".join(line.split()) for line in lines]
    assert json.loads(figures)["cpuPools"] == {
        "db": {"cpuPerNode": 7.7, "memoryGibPerNode": 57.7, "hourlyUsdPerNode": 0.4284}
    }
