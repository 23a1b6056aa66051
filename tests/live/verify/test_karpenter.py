"""What verify makes of Karpenter's objects, with the conditions that its source gives them."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from eks_gpu.live.verify.karpenter import check_karpenter
from eks_gpu.plan.pools.karpenter import karpenter_pool
from tests.support.findings import one_pool, planned

POOL = {"provisioner": "karpenter", "nodes": {"max": 1}, "sharing": {"mode": "mps", "replicas": 4}}
READY = {"Ready": "True"}


def plan_with(**keys):
    return planned(**one_pool(**POOL | keys))[0]


def made(name, conditions, spec=None, minutes=0):
    born = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()
    listed = [{"type": kind, "status": status, "message": f"why {kind}"} for kind, status in conditions.items()]
    labels = {"eks-gpu/pool": "p", "karpenter.sh/nodepool": name}
    metadata = {"name": name, "labels": labels, "creationTimestamp": born}
    return {"metadata": metadata, "spec": spec, "status": {"conditions": listed}}


def verdicts(*, pool=READY, node_class=READY, overlay=READY, claims=(), edit=None):
    running = karpenter_pool(plan_with().pools["p"])
    objects = {
        "nodepools": [made(running.name, pool, running.node_pool)] if pool is not None else [],
        "ec2nodeclasses": [made(running.name, node_class)],
        "nodeoverlays": [made(running.name, overlay, running.overlay)] if overlay is not None else [],
        "nodeclaims": [made(running.name, conditions, minutes=minutes) for conditions, minutes in claims],
    }
    api = SimpleNamespace(
        find=lambda path: {"items": objects[path.rpartition("/")[2]]}, pods=lambda *_: [made("karpenter", READY)]
    )
    controller, *results = check_karpenter(api, plan_with(**edit or {}))
    assert controller.status == "ok"
    return [f"{one.status}: {one.message}" for one in results]


JOINED = {"Launched": "True", "Registered": "True", "Initialized": "Unknown"}
WORKING = JOINED | {"Initialized": "True"}


@pytest.mark.parametrize(
    ("cluster", "start"),
    [
        ({"claims": [(WORKING, 90)]}, "ok: Karpenter has accepted"),
        ({"pool": None}, "failed: It has no NodePool"),
        ({"overlay": None}, "failed: It has no NodeOverlay"),
        ({"overlay": {}}, "failed: Karpenter has read its NodePool and not its NodeOverlay"),
        ({"overlay": {"ValidationSucceeded": "False"}}, "failed: Its NodeOverlay fails ValidationSucceeded"),
        ({"node_class": {"AMIsReady": "False", "Ready": "False"}}, "failed: Its EC2NodeClass fails AMIsReady (why"),
        ({"node_class": {"Ready": "Unknown"}}, "warning: Karpenter has not accepted its EC2NodeClass"),
        ({"pool": READY | {"NodeRegistrationHealthy": "False"}}, "failed: Its NodePool fails NodeRegistrationHealthy"),
        ({"edit": {"sharing": {"mode": "mps", "replicas": 2}}}, "failed: It has other limits, slots"),
        ({"edit": {"capacity": "spot"}}, "failed: It has other types or capacity than"),
        ({"claims": [(WORKING, 90)] * 2}, "warning: It has 2 nodes, and a maximum of 1"),
    ],
)
def test_a_pool(cluster, start):
    (verdict,) = verdicts(**cluster)
    assert verdict.startswith(start)


@pytest.mark.parametrize(("minutes", "status"), [(24, "warning"), (25, "failed")])
def test_a_node_that_waits_for_its_gpus(minutes, status):
    (verdict,) = verdicts(claims=[(JOINED, minutes)])
    assert verdict.startswith(status)
    assert f"is not initialized after {minutes} minutes (why Initialized)" in verdict


def test_a_stack_without_karpenter_asks_nothing():
    assert list(check_karpenter(None, planned()[0])) == []
