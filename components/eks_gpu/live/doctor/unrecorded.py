"""What a stopped `pulumi up` created but did not record."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from eks_gpu.live.doctor.found import Found, Listings
from eks_gpu.live.doctor.inventory import listings
from eks_gpu.live.doctor.state import PendingCreate, State
from eks_gpu.live.results import Check, Result, Status, UnansweredError
from eks_gpu.live.session import Aws

_CLUSTER = "aws:eks/cluster:Cluster"
_INLINE_POLICY = "aws:iam/rolePolicy:RolePolicy"
_RELEASE = "kubernetes:helm.sh/v3:Release"


def check_unrecorded(
    aws: Aws,
    state: State,
    *,
    cluster: str,
    stack: str,
    more: Listings,
    is_guest: bool = False,
) -> Iterator[Result]:
    found: list[Found] = []
    complete = True
    every: Listings = {
        "inline policies": partial(_inline_policies, aws, state.pending),  # deleted before their roles
        **more,
        **listings(aws, cluster),
    }
    for subject, listing in every.items():
        try:
            found.extend(listing())
        except UnansweredError as error:
            complete = False
            yield Check("unrecorded", subject).unknown(error)
    missing = [one for one in found if (one.type, one.id) not in state.recorded]
    for one in missing:
        yield _unrecorded(aws, one, _begun_as(one, missing, state.pending), stack)
    if complete and not missing:
        yield Check("unrecorded", cluster).ok(f"The state records all {len(found)} resources that have its tag.")
    if state.pending:
        yield _way_on(aws, state, cluster=cluster, stack=stack, is_guest=is_guest)


def _inline_policies(aws: Aws, pending: Sequence[PendingCreate]) -> Iterator[Found]:
    """These take no tags, and a second attempt draws a new name. The first would then keep its role from going."""
    for create in (create for create in pending if create.type == _INLINE_POLICY):
        role, name = create.inputs.get("role"), create.inputs.get("name")
        if isinstance(role, str) and name in aws.items("iam", "list_role_policies", "PolicyNames", RoleName=role):
            deletion = ["iam", "delete-role-policy", "--role-name", role, "--policy-name", str(name)]
            yield Found(_INLINE_POLICY, f"{role}:{name}", [deletion], {"role": role, "name": str(name)})


def _way_on(aws: Aws, state: State, *, cluster: str, stack: str, is_guest: bool) -> Result:
    in_cluster = [create for create in state.pending if create.type.startswith("kubernetes:")]
    # What `aws eks update-kubeconfig` calls the context. The current one may be any cluster's.
    context = state.cluster_arns.get(cluster)
    removals = [shlex.join(words) for create in in_cluster if context and (words := _removal(create, context))]
    # The provider refuses to create an object that is there. A guest could adopt the owner's, and delete it.
    adopting = ["PULUMI_K8S_UPSERT_EXISTING_OBJECTS=true"] if in_cluster and not is_guest else []
    return Check("pending", stack).warning(
        f"Unfinished creates in the state: {len(state.pending)}. Once nothing is unrecorded, go on with:",
        *([aws.command("eks", "update-kubeconfig", "--name", cluster)] if removals else []),
        *removals,
        shlex.join(["pulumi", "refresh", "--stack", stack, "--yes", "--clear-pending-creates"]),
        shlex.join([*adopting, "pulumi", "up", "--stack", stack]),
    )


def _removal(create: PendingCreate, context: str) -> list[str] | None:
    """For what the next `up` cannot adopt: Helm refuses a name in use, and an automatic name is drawn anew."""
    metadata = create.inputs.get("metadata") or {}
    if create.type == _RELEASE:
        words, named = ["helm", "--kube-context", context, "uninstall"], create.inputs
    elif "pulumi.com/autonamed" in (metadata.get("annotations") or {}):
        words, named = ["kubectl", "--context", context, "delete", create.type.rpartition(":")[2].lower()], metadata
    else:
        return None
    name, namespace = named.get("name"), named.get("namespace") or "default"
    if not (isinstance(name, str) and isinstance(namespace, str)):  # a secret is exported as an object
        return None
    return [*words, name, "--namespace", namespace, "--ignore-not-found"]


def _unrecorded(aws: Aws, found: Found, create: PendingCreate | None, stack: str) -> Result:
    deletion = [aws.command(*words) for words in found.deletion]
    message, adoption = f"This {found.type} is not in the state. Delete it:", None
    if found.holds_data and not create:
        message = f"This {found.type} is not in the state. If you need none of its data, delete it:"
    elif create and found.type == _CLUSTER:
        # EKS does not report the two bootstrap settings, so the next `up` would replace an imported cluster.
        message = "Pulumi was creating this cluster, so it is still empty. Once it is active, delete it:"
    elif create and create.is_replacement:
        message = f"Pulumi was creating this {found.type} to replace another, which keeps the name. Delete it:"
    elif create:
        adoption = _import_command(found, create, stack)
        message = f"Pulumi was creating this {found.type}. Import it with the first command, or else delete it:"
    details = {"type": found.type, "id": found.id, "urn": create and create.urn, "import": adoption, "delete": deletion}
    return Result("unrecorded", found.id, Status.FAILED, message, tuple(filter(None, [adoption, *deletion])), details)


def _import_command(found: Found, create: PendingCreate, stack: str) -> str:
    # `pulumi refresh --import-pending-creates` is made for this, but drops the pending create and imports nothing.
    words = ["pulumi", "import", found.type, create.urn.split("::", 3)[3], found.import_id or found.id]
    for option, urn in (("parent", create.parent), ("provider", create.provider)):
        words += [f"--{option}", f"{option}={urn}"] if urn else []
    return shlex.join([*words, "--stack", stack, "--protect=false", "--generate-code=false", "--yes"])


def _begun_as(found: Found, missing: Sequence[Found], pending: Sequence[PendingCreate]) -> PendingCreate | None:
    """The unfinished create that made this resource, if the two fit each other and nothing else."""
    fitting = [create for create in pending if _fits(found, create)]
    if len(fitting) == 1 and sum(_fits(one, fitting[0]) for one in missing) == 1:
        return fitting[0]
    return None


def _fits(found: Found, create: PendingCreate) -> bool:
    inputs = {**create.inputs, "Name": (create.inputs.get("tags") or {}).get("Name")}

    def agrees(key: str, value: str) -> bool:
        if prefix := inputs.get(key if key.endswith("Prefix") else f"{key}Prefix"):
            # The provider ends a prefixed name with 26 characters.
            return bool(value[:-26] == prefix)
        return (inputs.get(key) or "") == value

    return create.type == found.type and all(agrees(key, value) for key, value in found.marks.items())
