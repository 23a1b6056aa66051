"""What `install.kserve` adds to the stack of the table of edits, once that has its team."""

KSERVE = [
    *(f"Release {key}" for key in ("cert-manager", "kserve-crds", "kserve-controller")),
    *(
        f"ClusterServingRuntime kserve-triton-{slot}"
        for slot in ("bystander", "plain", "shared", "mig-3g.40gb", "reserved")
    ),
    *(f"{kind} kserve" for kind in ("ClusterRole", "ServiceMonitor")),
    *(f"{kind} kserve.runtimes" for kind in ("ClusterRole", "ClusterRoleBinding")),
    "ValidatingAdmissionPolicy kserve.in-use",
    "ValidatingAdmissionPolicyBinding kserve.in-use.app",
    *(f"ValidatingAdmissionPolicy{part} teams.kserve-system-nodes" for part in ("", "Binding")),
]
