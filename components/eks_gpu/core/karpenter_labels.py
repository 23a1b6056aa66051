"""The labels by which Karpenter marks a node's progress. kube-state-metrics exports them for our alert."""

REGISTERED_LABEL = "karpenter.sh/registered"
INITIALIZED_LABEL = "karpenter.sh/initialized"
PROGRESS_LABELS = (REGISTERED_LABEL, INITIALIZED_LABEL)
