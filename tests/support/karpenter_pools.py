"""A stack with a Karpenter pool of every kind, and a managed twin of one."""

from functools import cache

from tests.support.company import KEY
from tests.support.mocks import declare_platform

RESERVATION = "cr-0123456789abcdef0"
KINDS = ("NodeOverlay", "EC2NodeClass", "NodePool")


def karpenter(instance_type="g6.2xlarge", **keys):
    return {"provisioner": "karpenter", "instanceType": instance_type} | keys


@cache
def every_kind():
    mps = {"mode": "mps", "replicas": 4}
    mig = {"mode": "mig", "profiles": {"1g.5gb": 3, "3g.20gb": 1}}
    return declare_platform(
        kmsKey=KEY,
        tags={"site": "one"},
        gpuPools={
            "managed": {"instanceType": "p4d.24xlarge", "sharing": mig, "nodes": {"max": 2}},
            "mps": karpenter(
                capacity=["spot", "on-demand"],
                fallbackTypes=["g6.4xlarge"],
                nodes={"max": 8},
                sharing=mps,
                fastStart=True,
                labels={"acme.com/tier": "low"},
                taints=["acme.com/batch=yes:NoExecute"],
                tags={"owner": "search"},
            ),
            "mig": karpenter(
                "p4d.24xlarge",
                sharing=mig,
                capacity=[{"reservation": RESERVATION}, "on-demand"],
                nodes={"max": 2},
                zones=["us-east-1a", "us-east-1b"],
                amiRelease="1.36.2-20261023",
            ),
            "efa": karpenter("p5.48xlarge", fabric="efa", amiId="ami-0123456789abcdef0", userData="echo hello"),
        },
        cpuPools={"cpu": karpenter("c7g.xlarge", fallbackTypes=["c7g.4xlarge"], nodes={"max": 5}, fastStart=True)},
        triton={"s": {"pool": "mig", "models": "s3://acme-models/s", "profile": "1g.5gb"}},
    )
