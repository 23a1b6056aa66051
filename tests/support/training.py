"""A stack with training, as keys."""

POOLS = {
    "train": {"instanceType": "p5.48xlarge", "nodes": {"max": 4}, "fabric": "efa", "zones": ["us-east-1a"]},
    "notebooks": {"instanceType": "g6.2xlarge", "sharing": {"mode": "time-slicing", "replicas": 4}},
    "serve": {"instanceType": "p4d.24xlarge", "sharing": {"mode": "mig", "profiles": {"3g.20gb": 1, "1g.5gb": 4}}},
}


def team(pools, **keys):
    return {"roles": ["arn:aws:iam::111122223333:role/team"], "pools": pools, **keys}


TEAMS = {
    "vision": team({"train": 8, "notebooks": 4, "serve": {"1g.5gb": 2}}, borrow=True),
    "speech": team({"train": 24}),
    "web": team({}),
}


def research(*, teams=TEAMS, cluster=None, **keys):
    return {"install": {"training": True}, "gpuPools": POOLS, "cluster": {"teams": teams, **(cluster or {})}} | keys
