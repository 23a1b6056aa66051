# GPUs for a cluster that a platform team already runs, with its own autoscaler and kube-prometheus-stack.
config:
  aws:region: us-west-2
  eks-gpu:environment: staging
  eks-gpu:cluster:
    existing: apps
    version: "1.36"
    teams:
      ranking:
        roles: [arn:aws:iam::111122223333:role/ranking-developers]
        pools: {shared: 2}
  eks-gpu:install:
    autoscaler: false
    monitoring: false
  eks-gpu:monitoring:
    prometheusUrl: http://prometheus-operated.metrics.svc:9090
    labels: {release: metrics}
  eks-gpu:gpuPools:
    shared:
      instanceType: g6.2xlarge
      nodes: {min: 1, max: 3}
      sharing: {mode: time-slicing, replicas: 4}
  eks-gpu:triton:
    encoder:
      pool: shared
      models: models/example
      replicas: {min: 1, max: 6}
