"""What `check` takes the charts to run on the system nodes, against what helm makes of them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from eks_gpu.plan.cluster.system_nodes import CHART_LOADS, PROMETHEUS_MIB
from eks_gpu.spec.quantities import memory_mib
from eks_gpu_sandbox.helm.charts import parse_manifests
from eks_gpu_sandbox.programs import program_path
from tests.support.mocks import named
from tests.support.stacks import CHARTS, shipped

RELOADER_MIB = 32  # the operator adds this container to Prometheus's and Alertmanager's pods


@pytest.mark.parametrize("chart", CHARTS)
def test_a_charts_pods_and_their_memory(chart):
    (release,) = (one for one in named(shipped("everything"), "Release") if one.inputs["name"] == chart)
    folder = Path(os.environ["EKS_GPU_CHARTS"], chart)
    command = [program_path("helm"), "template", chart, folder, "--kube-version=1.36.0", "--values=-"]
    values = json.dumps(release.inputs["values"])
    pods = []
    for one in parse_manifests(subprocess.check_output(command, input=values, text=True)):
        spec = one.get("spec")
        if one["kind"] == "Deployment":
            containers = spec["template"]["spec"]["containers"]
            pods += [sum(memory_mib(each["resources"]["requests"]["memory"]) for each in containers)] * spec.get(
                "replicas", 1
            )
        elif one["kind"] in ("Prometheus", "Alertmanager"):
            requested = memory_mib(spec["resources"]["requests"]["memory"])
            assert one["kind"] != "Prometheus" or requested == PROMETHEUS_MIB
            pods += [requested + RELOADER_MIB] * spec["replicas"]
    assert (len(pods), sum(pods)) == CHART_LOADS.get(chart, (0, 0))
