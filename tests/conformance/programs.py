"""What `make conformance` needs. Run as a module, it names all that is missing."""

import os
import shutil
import sys
from pathlib import Path

from eks_gpu_sandbox.programs import own_programs
from eks_gpu_sandbox.real import catalog
from tests.support.stacks import CHARTS

MIG_PARSER = "nvidia-mig-parted"
_BESIDE_THE_SANDBOX = (
    MIG_PARSER,
    "aws-cli",
    "nodeadm",
    "triton-openai",
    "triton-openai-venv",
    "vllm_backend",
    "pulumi-language-nodejs",
    "pulumi-language-yaml",
)


def program(name):
    return (own_programs() / name).resolve()


def missing():
    folder, charts = own_programs(), Path(os.environ.get("EKS_GPU_CHARTS", os.devnull))
    if folder is None or not folder.is_dir():
        return ["EKS_GPU_PROGRAMS names no folder"]
    return [
        *(f"{part}: {obstacle}" for part, obstacle in catalog.survey().items() if obstacle),
        *(f"EKS_GPU_PROGRAMS lacks {name}" for name in _BESIDE_THE_SANDBOX if not (folder / name).exists()),
        *(f"the PATH lacks {name}" for name in ("node", "npm") if not shutil.which(name)),
        *(
            f"EKS_GPU_CHARTS lacks {name} {chart.version}"
            for name, chart in CHARTS.items()
            if not ((charts / name).exists() or (charts / f"{name}-{chart.version}.tgz").exists())
        ),
    ]


def complaint():
    lines = missing()
    return lines and "\n".join(["Conformance needs the programs and charts in docs/internals/contributing.md.", *lines])


if __name__ == "__main__":
    sys.exit(complaint() or 0)
