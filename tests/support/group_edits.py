"""The table of edits, for a service across nodes. They start from its example, and run among the real programs."""

from tests.support.edits import Edit

SET = "LeaderWorkerSet triton-giant"
_OF_GROUPS = [SET, "NetworkPolicy triton-giant.group", "Release lws"]
_BESIDE = [
    *(f"{kind} triton-giant" for kind in ("PodDisruptionBudget", "ScaledObject")),
    "PrometheusRule monitoring-rules",
    "ConfigMap monitoring-dashboard-triton",
]

# fmt: off
GROUP_STEPS = [
    [
        Edit(
            "group-rollout", "Change the pods of a service that spans nodes",
            {"triton.giant.env": {"VLLM_LOGGING_LEVEL": "DEBUG"}}, update=[SET],
        ),
    ],
    [
        Edit(
            "groups-off", "Remove a service's `nodes`; its old pods stay until the new are ready",
            {"triton.giant.nodes": None}, create=["Deployment triton-giant"], update=_BESIDE, delete=_OF_GROUPS,
        ),
    ],
    [
        Edit(
            "groups-on", "Set a service's `nodes`; its old pods stay until the new are ready",
            {"triton.giant.nodes": 2}, create=_OF_GROUPS, update=_BESIDE, delete=["Deployment triton-giant"],
        ),
    ],
]
# fmt: on

GROUP_EDITS = {edit.name: edit for step in GROUP_STEPS for edit in step}
