# Many optional parts at once, so that the recorded names cover them. Add to it, and remove nothing.
config:
  aws:region: us-east-1
  eks-gpu:environment: staging
  eks-gpu:network: {zones: [us-east-1a, us-east-1b]}
  eks-gpu:install: {kserve: true, training: true}
  eks-gpu:cluster:
    version: "1.36"
    apiAccess: {public: [198.51.100.0/24], private: [10.40.0.0/16]}
    admins: [arn:aws:iam::210987654321:role/platform]
    addons: {aws-efs-csi-driver: {}}
    teams:
      search: {roles: [arn:aws:iam::210987654321:role/search], pools: {fallbacks: 2}}
  eks-gpu:gpuPools:
    fallbacks:
      instanceType: g6.2xlarge
      fallbackTypes: [g6.4xlarge, g6.2xlarge, g6.4xlarge]
      capacity: spot
      nodes: {min: 1, max: 3}
      sharing: {mode: time-slicing, replicas: 4}
    pinned: {instanceType: g6.xlarge, amiRelease: 1.36.1-20261023, sharing: {mode: mps, replicas: 2}}
    reserved:
      instanceType: p4d.24xlarge
      zones: [us-east-1a]
      capacity: {reservation: cr-0123456789abcdef0}
      sharing: {mode: mig, profiles: {1g.5gb: 6, 1g.5gb+me: 1}}
    block:
      instanceType: p5.48xlarge
      nodes: 2
      fabric: efa
      zones: [us-east-1a]
      capacity: {capacityBlock: cr-0fedcba9876543210, start: 2099-03-01T11:30:00Z, end: 2099-03-08T11:30:00Z}
    elastic: {provisioner: karpenter, instanceType: g6.xlarge, capacity: [spot, on-demand]}
  eks-gpu:triton:
    exposed:
      pool: fallbacks
      models: models/example
      replicas: {min: 1, max: 4}
      expose: vpc
      secretEnv: {HF_TOKEN: token}
    llm: {pool: reserved, profile: 1g.5gb, backend: vllm, api: openai, models: s3://acme-models/llm, replicas: 0}
    across: {pool: block, backend: vllm, gpus: 8, nodes: 2, models: s3://acme-models/across, replicas: 0}
  eks-gpu:monitoring: {gpuProcesses: true, alerts: {slack: {secret: token}}}
  eks-gpu:token: {secure: placeholder}
  eks-gpu:tags: {team: platform}
  eks-gpu:budget: {monthlyUsd: 100000}
