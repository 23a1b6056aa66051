"""A service across two nodes, and a stand-in for the library that its pods look for."""

import shutil
import subprocess

import pytest

EFA_POOL = {"instanceType": "p5.48xlarge", "nodes": {"max": 4}, "fabric": "efa", "zones": ["us-east-1a"]}
ACROSS = {"backend": "vllm", "gpus": 8, "nodes": 2, "image": "registry.example.com/tritonserver:26.07-efa"}


def stub_plugin(folder, *, status):
    """Its libfabric answers every search for devices with `status`."""
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    plugin = folder / "libnccl-net-ofi.so"
    source = f"int fi_getinfo() {{ return {status}; }}"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-o", plugin, "-"], input=source, text=True, check=True)
    return plugin
