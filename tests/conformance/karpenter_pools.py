"""Pods for Karpenter's pools, and what it makes of them."""

import shutil
import time

from eks_gpu_sandbox.kube.api import dig, has_condition, reference
from eks_gpu_sandbox.nodes.node_pools import NODE_CLAIM, NODE_POOL_LABEL
from tests.support.cluster import Cluster, eventually
from tests.support.deployment import REPOSITORY, Deployment

ROUND_SECONDS = 11  # Karpenter looks at a pending pod again every ten seconds


def deployed(tmp_path_factory, changes):
    deployment = Deployment(tmp_path_factory.mktemp("karpenter").resolve())
    shutil.copy(REPOSITORY / "tests/data/Pulumi.karpenter.yaml", deployment.stack_file)
    deployment.edit(changes)
    try:
        yield deployment.start()
    finally:
        deployment.stop()


class Pools(Cluster):
    """Afterwards it also removes the nodes that its pods started."""

    def __init__(self, deployment, outputs):
        super().__init__(deployment.sandbox)
        self.outputs = outputs["pools"] | outputs["cpuPools"]
        self._before = {claim["metadata"]["name"] for claim in self.claims()}

    def clear(self):
        def is_as_before():
            started = [claim for claim in self.claims() if claim["metadata"]["name"] not in self._before]
            for claim in started:
                self.api.delete(claim)
            return not started

        super().clear()
        eventually(is_as_before, 180)

    def submit(self, pool, count, limits, **selector):
        """The pods are written from the stack's outputs, as another team would write them."""
        spec = {
            "nodeSelector": self.outputs[pool]["nodeSelector"] | selector,
            "tolerations": self.outputs[pool]["tolerations"],
            "containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}],
        }
        for number in range(count):
            self.add(reference("v1", "Pod", f"{pool}-{number}", "default") | {"spec": spec})

    def claims(self, pool=None):
        return self.api.find(*NODE_CLAIM, labels=f"eks-gpu/pool={pool}" if pool else NODE_POOL_LABEL)

    def placed(self):
        return [pod for pod in self.api.find("v1", "Pod", "default") if dig(pod, "spec.nodeName")]

    def settled(self, pool):
        """The pool's NodeClaims, once all have their slots and Karpenter has had two more rounds."""
        eventually(lambda: (found := self.claims(pool)) and all(has_condition(c, "Initialized") for c in found), 400)
        time.sleep(2 * ROUND_SECONDS)
        return self.claims(pool)
