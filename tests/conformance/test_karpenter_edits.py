"""Karpenter's rows of the table of edits, and every kind of pool before the API server's own reading of the CRDs."""

import pytest

from eks_gpu_sandbox.kube.api import Api
from tests.support.deployment import Deployment
from tests.support.edit_chain import Chain
from tests.support.karpenter_edits import KARPENTER_EDITS, KARPENTER_STEPS, START
from tests.support.karpenter_pools import KINDS, every_kind
from tests.support.mocks import named

pytestmark = pytest.mark.conformance


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    chain = Chain(Deployment(tmp_path_factory.mktemp("karpenter-edits").resolve()), KARPENTER_STEPS, START)
    try:
        chain.deployment.start()
        yield chain
    finally:
        chain.deployment.stop()


@pytest.mark.parametrize("kind", KINDS)
def test_the_api_server_accepts_every_kind_of_pool(chain, kind):
    """It also runs the CRDs' CEL rules, which a JSON Schema validator does not."""
    api = Api(chain.deployment.sandbox.kubeconfig)
    accepted = [api.apply(one.inputs, dry_run=True)["kind"] for one in named(every_kind(), kind)]
    assert accepted == [kind] * 4


@pytest.mark.parametrize("edit", KARPENTER_EDITS.values(), ids=list(KARPENTER_EDITS))
def test_an_edit_does_only_what_it_says_and_leaves_no_node_of_an_old_pool(chain, edit):
    step, outcome = chain.step_of(edit)
    theirs = set().union(*(outcome.expected(other) for other in step if other is not edit))

    assert outcome.runs[-1].code == 0, outcome.runs[-1].errors
    assert sorted(outcome.changes - theirs) == sorted(outcome.expected(edit))
    api = Api(chain.deployment.sandbox.kubeconfig)
    nodes = api.find("v1", "Node", labels="karpenter.sh/nodepool")
    pools = api.find("karpenter.sh/v1", "NodePool") if nodes else []
    assert {node["metadata"]["labels"]["karpenter.sh/nodepool"] for node in nodes} <= {
        pool["metadata"]["name"] for pool in pools
    }
