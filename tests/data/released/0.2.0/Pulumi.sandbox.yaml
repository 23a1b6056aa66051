# The parts that this release added.
config:
  aws:region: us-east-1
  eks-gpu:environment: staging
  eks-gpu:network:
    zones: [us-east-1a, us-east-1b]
  eks-gpu:install: {kserve: true, training: true}
  eks-gpu:cluster:
    version: '1.36'
    apiAccess:
      public: [198.51.100.0/24]
      private: [10.40.0.0/16]
    admins: ['arn:aws:iam::210987654321:role/platform']
    teams:
      search:
        roles: ['arn:aws:iam::210987654321:role/search']
        pools: {fallbacks: 2}
        cpuPools: [vectors]
  eks-gpu:gpuPools:
    fallbacks:
      instanceType: g6.2xlarge
      fallbackTypes: [g6.4xlarge]
      capacity: spot
      nodes: {min: 1, max: 3}
      sharing: {mode: time-slicing, replicas: 4}
    block:
      instanceType: p5.48xlarge
      nodes: 2
      fabric: efa
      zones: [us-east-1a]
      capacity: {capacityBlock: cr-0fedcba9876543210, start: 2099-03-01T11:30:00Z, end: 2099-03-08T11:30:00Z}
    elastic:
      provisioner: karpenter
      instanceType: g6.xlarge
      capacity: [spot, on-demand]
  eks-gpu:triton:
    exposed:
      pool: fallbacks
      models: models/example
      replicas: {min: 1, max: 4}
      expose:
        hostname: assistant.example.com
        hostedZoneId: Z0000000000EXAMPLE000
        allow: [10.20.0.0/16]
      secretEnv: {HF_TOKEN: token}
      apiKey: token
      allowFrom: [search]
      volumes: {/weights: weights}
    across: {pool: block, backend: vllm, gpus: 8, nodes: 2, models: 's3://acme-models/across', replicas: 0}
  eks-gpu:monitoring:
    gpuProcesses: true
    alerts:
      slack: {secret: token}
  eks-gpu:token: {secure: placeholder}
  eks-gpu:tags: {team: platform}
  eks-gpu:budget: {monthlyUsd: 100000}
  eks-gpu:cpuPools:
    vectors: {instanceType: r7i.2xlarge, nodes: 2}
  eks-gpu:storage:
    datasets:
      type: lustre
      sizeGib: 4800
      zone: us-east-1a
      source: s3://example-data/train
      teams: [search]
    home:
      type: efs
      sizeGib: 500
      teams: [search]
    weights: {type: s3, source: 's3://example-models/weights'}
