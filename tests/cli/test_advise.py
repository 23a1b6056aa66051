import json
import os
import re

import pytest
import yaml

from eks_gpu.cli import main
from eks_gpu.hardware import catalog
from tests.support.llm_configs import LLAMA_70B
from tests.support.triton import findings, write_tree


def advise(capsys, arguments):
    code = main(["advise", *arguments.split()])
    return code, *capsys.readouterr()


def test_json_is_pools_and_costs_cheapest_first(capsys):
    code, out, _ = advise(capsys, "--gpu-memory 8 --replicas 40 --isolation Fault --region US-WEST-2 --json")
    suggestions = json.loads(out)
    assert code == 0
    assert {tuple(each) for each in suggestions} == {("pool", "monthlyUsd")}
    assert [each["monthlyUsd"] for each in suggestions] == sorted(each["monthlyUsd"] for each in suggestions)
    assert {each["pool"].get("sharing", {}).get("mode") for each in suggestions} == {None, "mig"}


@pytest.mark.parametrize(
    "arguments", ["--gpu-memory 2 --replicas 16", "--gpu-memory 4 --replicas 56 --isolation fault"]
)
def test_the_printed_block_pastes_under_config_as_the_cheapest_pool(capsys, arguments):
    _, text, _ = advise(capsys, arguments)
    _, as_json, _ = advise(capsys, f"{arguments} --json")
    pasted = yaml.safe_load("config:\n" + text.rpartition("\n\n")[2])
    assert pasted["config"]["eks-gpu:gpuPools"] == {"models": json.loads(as_json)[0]["pool"]}


def test_a_row_has_the_share_of_compute_and_the_cost_beside_whole_gpus(capsys):
    _, text, _ = advise(capsys, "--gpu-memory 2 --replicas 16 --arch x86_64")
    assert " ".join(text.split("\n\n")[1].splitlines()[1].split()) == "2 x g6.2xlarge L4 mps x8 2.8 12% 1,427 23%"
    assert "16 x g4dn.xlarge at $6,144" in " ".join(text.split())


@pytest.mark.parametrize("arguments", ["0.1 --replicas 500", "30 --replicas 900", "130 --replicas 200", "200"])
def test_it_fits_80_columns(capsys, arguments):
    _, text, _ = advise(capsys, f"--gpu-memory {arguments}")
    assert 0 < max(map(len, text.splitlines())) <= 80


def test_when_nothing_fits_json_is_an_empty_list_and_the_closest_goes_to_standard_error(capsys):
    code, out, err = advise(capsys, "--gpu-memory 400 --max-gpus 1 --json")
    assert (code, json.loads(out)) == (1, [])
    assert "B300" in err


def test_160_gib_go_to_several_gpus_and_not_to_a_b200(capsys):
    found = json.loads(advise(capsys, "--gpu-memory 160 --json")[1])
    cheapest = [(each["pool"]["instanceType"], each["gpus"], round(each["monthlyUsd"], -2)) for each in found[:2]]
    assert cheapest == [("g7e.12xlarge", 2, 6000), ("g6e.12xlarge", 4, 7700)]  # of 95 and of 44 GiB each
    assert "set `gpus: 2`" in " ".join(advise(capsys, "--gpu-memory 160")[1].split())


def test_a_models_config_is_enough(capsys, tmp_path):
    """131 GiB of weights are 66 on each of two GPUs of 95, and with the images more than the default disk."""
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B))
    first = json.loads(advise(capsys, f"--model {tmp_path} --json")[1])[0]
    assert (first["pool"]["instanceType"], first["gpus"], first["pool"]["diskGib"]) == ("g7e.12xlarge", 2, 250)
    longer = json.loads(advise(capsys, f"--model {tmp_path} --context 131072 --json")[1])[0]
    assert longer["monthlyUsd"] > first["monthlyUsd"]


def test_a_repository_is_sized_by_its_weights_and_never_divided(capsys, tmp_path):
    os.truncate(write_tree(tmp_path, {"m/1/model.onnx": ""}) / "m/1/model.onnx", 20 * 2**30)
    suggestions = json.loads(advise(capsys, f"--model {tmp_path} --json")[1])
    assert not any("gpus" in each for each in suggestions)
    assert suggestions[0]["pool"]["instanceType"].startswith("g6e.")  # 30.5 GiB
    write_tree(tmp_path, {"m/config.pbtxt": 'parameters {key: "batch_memory_gib" value {string_value: "0.5"}}'})
    assert "Each has 21 GiB" in " ".join(advise(capsys, f"--model {tmp_path}")[1].split())


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({}, "holds no model"),
        ({"config.json": "{"}, "not JSON"),
        ({"config.json": '{"architectures": ["BertModel"]}'}, "add-model"),
        ({"m/config.pbtxt": 'backend: "vllm"', "m/1/model.json": "{}"}, "config.json beside"),
    ],
)
def test_a_folder_that_cannot_be_sized_says_why(capsys, tmp_path, files, says):
    code, out, err = advise(capsys, f"--model {write_tree(tmp_path, files)}")
    assert (code, out, says in err) == (1, "", True)


def test_a_region_that_the_catalog_lacks_is_said_to_be_unknown(capsys):
    code, out, err = advise(capsys, "--gpu-memory 4 --region us-gov-west-1 --json")
    assert code == 0
    assert json.loads(out)
    assert "does not cover us-gov-west-1" in err
    assert "Did you mean us-east-1?" in advise(capsys, "--gpu-memory 4 --region us-esat-1")[2]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("", "--gpu-memory"),
        ("--gpu-memory 4 --model .", "either"),
        ("--gpu-memory 0", "above 0"),
        ("--gpu-memory nan", "above 0"),
        ("--gpu-memory inf", "above 0"),
        ("--gpu-memory 4 --replicas 0", "--replicas"),
        ("--gpu-memory 4 --isolation some", "fault"),
        ("--gpu-memory 4 --region useast1", "Did you mean us-east-1?"),
        ("--gpu-memory 4 --cpu 0", "--cpu"),
        ("--gpu-memory 4 --memory 8", "8Gi"),
    ],
)
def test_wrong_usage(capsys, arguments, says):
    code, out, err = advise(capsys, arguments)
    assert (code, out) == (2, "")
    assert says in err


def test_a_model_that_no_node_holds_is_offered_several_with_efa(capsys):
    code, out, _ = advise(capsys, "--gpu-memory 3000 --replicas 2 --json")
    cheapest = json.loads(out)[0]
    assert (code, cheapest["pool"]["fabric"], cheapest["pool"]["nodes"]["max"]) == (0, "efa", 2 * cheapest["nodes"])
    gpu = next(each for each in catalog.usable_types() if each.name == cheapest["pool"]["instanceType"]).gpu
    assert (cheapest["nodes"] - 1) * cheapest["gpus"] * gpu.usable_gib < 3000
    assert cheapest["nodes"] * cheapest["gpus"] * gpu.usable_gib > 3000
    assert f"`nodes: {cheapest['nodes']}`" in " ".join(advise(capsys, "--gpu-memory 3000")[1].split())


@pytest.mark.parametrize(("gib", "most"), [(3000, 8), (400, 1)])
def test_when_max_gpus_is_in_the_way_it_names_a_number_that_works(capsys, gib, most):
    code, _, err = advise(capsys, f"--gpu-memory {gib} --max-gpus {most}")
    assert (code, "nodes" in err) == (1, False)
    enough = re.search(r"Raise --max-gpus to (\d+)", err)[1]
    assert advise(capsys, f"--gpu-memory {gib} --max-gpus {enough}")[0] == 0


@pytest.mark.parametrize("gib", [20, 160, 3000])
def test_the_pool_for_one_replica_has_room_for_its_update(capsys, gib):
    first = json.loads(advise(capsys, f"--gpu-memory {gib} --json")[1])[0]
    keys = {key: first[key] for key in ("gpus", "nodes") if key in first}
    codes = {one.code for one in findings(first["pool"], backend="vllm", **keys)}
    assert not codes & {"update-has-gap", "pool-too-small"}
