"""The table of edits, for training. They start from the research platform of examples/, among the real programs."""

from tests.support.edits import Edit

_TEAMS, _POOLS = ("vision", "speech"), ("train", "notebooks", "serve")
_POLICY = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
_RUNTIMES = (*_POOLS[:2], "serve-1g.5gb", "serve-3g.20gb")
_OF_A_TEAM = ("ClusterQueue", "LocalQueue", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_EVERYTHING = [
    "Release kueue",
    "Release trainer",
    *(f"ClusterTrainingRuntime training-torch-{name}" for name in _RUNTIMES),
    *(f"{kind} training-{pool}" for kind in ("ResourceFlavor", "PriorityClass") for pool in _POOLS),
    *(f"{kind} training-{team}" for kind in _OF_A_TEAM for team in _TEAMS),
    *(f"{kind} training.{key}" for kind in _POLICY for key in ("whole-jobs", "vision.jobs.train", "speech.jobs.train")),
    "DeploymentPatch training-kueue",
    *(f"ClusterRolePatch training-kueue-batch-{role}-role" for role in ("admin", "user")),
    "ServiceMonitor training",
    "PrometheusRule training",
    "ConfigMap training-dashboard",
]
_TEAMS_RULES = [
    *(f"ValidatingAdmissionPolicy teams-{team}" for team in _TEAMS),
    *(f"ResourceQuota teams-vision.gpu-slots-{pool}" for pool in _POOLS[:2]),
]

# fmt: off
TRAINING_STEPS = [
    [
        Edit(
            "borrow-off", "Take `borrow` from teams; jobs that have started run on",
            {f"cluster.teams.{team}.borrow": None for team in _TEAMS},
            update=[
                *(f"ClusterQueue training-{team}" for team in _TEAMS),
                *(f"ResourceQuota teams-{team}.gpu-slots" for team in _TEAMS),
                "ResourceQuota teams-vision.gpu-slots-train",
            ],
            delete=[
                *(f"ResourceQuota teams-{team}.gpu-slots-train.unqueued" for team in _TEAMS),
                *(f"{kind} training.{team}.train" for kind in _POLICY for team in _TEAMS),
            ],
        ),
    ],
    [
        Edit(
            "training-off", "Turn `install.training` off, which **deletes every TrainJob**",
            {"install.training": False}, update=_TEAMS_RULES, delete=_EVERYTHING,
        ),
    ],
    [
        Edit(
            "training-on", "Turn `install.training` on", {"install.training": True},
            create=_EVERYTHING, update=_TEAMS_RULES,
        ),
    ],
]
# fmt: on

TRAINING_EDITS = {edit.name: edit for step in TRAINING_STEPS for edit in step}
