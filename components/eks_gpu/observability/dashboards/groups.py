"""Whole groups on the Triton dashboard, for a stack that has a service across nodes."""

from dataclasses import replace

from eks_gpu.observability.dashboards.model import Board, Panel, matching
from eks_gpu.observability.groups import READY_GROUPS, WANTED_GROUPS
from eks_gpu.plan.serving.groups import SET_SUFFIX


def counting_groups(board: Board) -> Board:
    chosen = f'{matching("namespace")}, statefulset=~"($service){SET_SUFFIX}"'
    more = {
        f"{{{{statefulset}}}} {state}": f"max by (namespace, statefulset) ({metric}{{{chosen}}})"
        for state, metric in (("wanted", WANTED_GROUPS), ("ready", READY_GROUPS))
    }

    def extended(panel: Panel) -> Panel:
        return replace(panel, queries={**panel.queries, **more}) if panel.title == "Replicas" else panel

    return replace(board, rows={title: tuple(map(extended, panels)) for title, panels in board.rows.items()})
