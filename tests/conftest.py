import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(200_000)  # otherwise much of the run goes to scanning the cloud SDKs' classes

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# No test may find the user's AWS account, or ask an instance metadata service for one.
for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_CA_BUNDLE"]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
os.environ.pop("GITHUB_ACTIONS", None)


# A long group that started last would leave the other worker idle.
_LONGEST_FIRST = (
    *("research", "test_languages", "spot", "test_first_release", "test_karpenter_edits", "test_kserve"),
    *("deployed", "test_edits", "test_recovery", "test_prod", "test_policy_pack", "test_upgrade"),
)
_SHARED_CLOUDS = ("deployed", "real", "product", "adopted", "regulated", "research", "large_model", "spot")
_IN_ANY_ORDER = {"test_policy_pack"}  # so only the tests that need a deployed sandbox wait for it


def pytest_configure(config):
    """Only a run that names tests/conformance uses upstream's own programs."""
    config.option.loadscopereorder = False  # xdist would sort the groups by their number of tests
    if not any("conformance" in argument for argument in config.args):
        os.environ.pop("EKS_GPU_PROGRAMS", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay in order on one worker, and so do all files that share a deployed sandbox."""
    shared = {item.path: name for item in items for name in _SHARED_CLOUDS if name in item.fixturenames}

    def group_of(item):
        name, stem = shared.get(item.path), item.path.stem
        return name if name and (stem not in _IN_ANY_ORDER or name in item.fixturenames) else stem

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    ranks = {group: rank for rank, group in enumerate(_LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(group_of(item), len(ranks)))


@pytest.fixture(scope="session")
def upstream():
    """The folder of upstream chart values, CRDs and instance data."""
    folder = os.environ.get("EKS_GPU_UPSTREAM")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EKS_GPU_UPSTREAM names no folder of upstream files")
    return Path(folder)
