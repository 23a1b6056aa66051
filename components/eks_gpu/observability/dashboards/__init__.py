"""Grafana dashboards. They are the same for every stack, since all that they know of it comes from the rules."""

from typing import Any

from eks_gpu.observability.dashboards.containers import CONTAINERS
from eks_gpu.observability.dashboards.efa import EFA
from eks_gpu.observability.dashboards.fleet import FLEET
from eks_gpu.observability.dashboards.gpus import GPUS
from eks_gpu.observability.dashboards.grafana import to_json
from eks_gpu.observability.dashboards.groups import counting_groups
from eks_gpu.observability.dashboards.triton import TRITON


def dashboards(*, has_groups: bool = False) -> dict[str, dict[str, Any]]:
    """Grafana's JSON for each dashboard, by its key."""
    triton = counting_groups(TRITON) if has_groups else TRITON
    return {board.key: to_json(board) for board in (FLEET, GPUS, CONTAINERS, triton, EFA)}
