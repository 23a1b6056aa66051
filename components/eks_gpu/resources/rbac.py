"""What the roles and bindings for teams share."""

import pulumi_kubernetes as k8s

from eks_gpu.core.names import team_group

RBAC = "rbac.authorization.k8s.io"
READ = ["get", "list", "watch"]
WRITE = [*READ, "create", "update", "patch", "delete", "deletecollection"]


def team_subject(namespace: str) -> k8s.rbac.v1.SubjectArgsDict:
    return {"api_group": RBAC, "kind": "Group", "name": team_group(namespace)}
