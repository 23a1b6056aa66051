# Karpenter buys spot for a shared GPU pool and a CPU pool, and on-demand nodes when spot runs out.
# One managed node stays on for the service that must never wait.
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:gpuPools:
    steady: {instanceType: g6.xlarge, nodes: {min: 1, max: 2}}
    elastic:
      provisioner: karpenter
      instanceType: g6.2xlarge
      fallbackTypes: [g6.4xlarge]
      capacity: [spot, on-demand]
      nodes: {max: 6}
      sharing: {mode: time-slicing, replicas: 4}
  eks-gpu:cpuPools:
    batch:
      provisioner: karpenter
      instanceType: c7g.2xlarge
      fallbackTypes: [m7g.2xlarge]
      capacity: [spot, on-demand]
      nodes: {max: 10}
  eks-gpu:triton:
    ranker: {pool: steady, models: s3://example-models/ranker}
    embedder: {pool: elastic, models: s3://example-models/embedder, replicas: {min: 1, max: 20}}
