"""Stacks as releases left them. `python -m tests.support.released_state STACK_FILE` adds this version's.

Each must preview with nothing replaced or deleted. Never edit one that has been recorded.
"""

import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.deployment import REPOSITORY, Deployment

FOLDER = REPOSITORY / "tests/data/released"
_ROOT = "<project>"  # uploaded files are recorded with their paths


def restore(deployment, release):
    """Gives a started, empty sandbox that release's state."""
    state = (release / "state.json").read_text().replace(_ROOT, str(deployment.root))
    deployment.pulumi("config")  # makes the stack
    deployment.pulumi("stack", "import", stdin=state)


def _export(deployment, release):
    state = json.loads(deployment.pulumi("stack", "export", "--show-secrets").stdout)
    for resource in state["deployment"]["resources"]:
        for key in ("sourcePosition", "stackTrace"):
            resource.pop(key, None)
    state["deployment"]["manifest"].pop("plugins", None)
    release.mkdir(parents=True)  # a release's state is never made again
    shutil.copy(deployment.stack_file, release)
    (release / "state.json").write_text(json.dumps(state, indent=1).replace(str(deployment.root), _ROOT) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        made = Deployment(Path(folder).resolve())
        shutil.copy(sys.argv[1], made.stack_file)
        try:
            _export(made.start(), FOLDER / version("eks-gpu"))
        finally:
            made.stop()
