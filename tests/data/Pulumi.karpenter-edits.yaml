# Where the edits of tests/support/karpenter_edits.py start.
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:gpuPools:
    burst:
      provisioner: karpenter
      instanceType: g6.2xlarge
      capacity: spot
      nodes: {max: 2}
      sharing: {mode: time-slicing, replicas: 4}
  eks-gpu:triton:
    example: {pool: burst, models: models/example}
