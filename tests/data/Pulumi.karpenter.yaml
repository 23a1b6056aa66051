# A Karpenter pool of every kind, for the real Karpenter to work on.
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:network: {zones: [us-east-1a, us-east-1b]}
  eks-gpu:gpuPools:
    burst:
      provisioner: karpenter
      instanceType: g6.2xlarge
      fallbackTypes: [g6.4xlarge]
      capacity: [spot, on-demand]
      nodes: {max: 3}
      sharing: {mode: mps, replicas: 4}
    sliced:
      provisioner: karpenter
      instanceType: g6.2xlarge
      capacity: [spot, on-demand]
      nodes: {max: 16}
      sharing: {mode: time-slicing, replicas: 4}
    mig:
      provisioner: karpenter
      instanceType: p5.4xlarge
      nodes: {max: 4}
      sharing: {mode: mig, profiles: {3g.40gb: 2}}
    fabric:
      provisioner: karpenter
      instanceType: p4d.24xlarge
      nodes: {max: 2}
      fabric: efa
      zones: [us-east-1a]
      fastStart: true
      userData: echo from-the-user
  eks-gpu:cpuPools:
    batch: {provisioner: karpenter, instanceType: m7i.xlarge, fallbackTypes: [m7i.2xlarge], nodes: {max: 3}}
  eks-gpu:triton:
    echo: {pool: burst, models: models/example, replicas: 1}
