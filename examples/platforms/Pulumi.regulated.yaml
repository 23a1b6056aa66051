# A platform with no way to the internet. Every image and chart comes from the company's own registry,
# which `eks-gpu images` tells you how to fill.
# Its data is under the company's key, a copy of its metrics goes to AWS, and Grafana has single sign-on.
config:
  aws:region: eu-west-1
  eks-gpu:environment: prod
  eks-gpu:network:
    egress: none
  eks-gpu:kmsKey: arn:aws:kms:eu-west-1:111122223333:key/0b1c2d3e-4f50-4a61-8b72-93a4b5c6d7e8
  eks-gpu:signOnSecret: {secure: placeholder}  # pulumi config set --secret signOnSecret
  eks-gpu:registry:
    images: 111122223333.dkr.ecr.eu-west-1.amazonaws.com/vendor
    charts: oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com/charts
  eks-gpu:cluster:
    apiAccess:
      private: [10.60.0.0/16]
    admins: [arn:aws:iam::111122223333:role/platform-admins]
    logRetentionDays: 400
  eks-gpu:gpuPools:
    scoring:
      instanceType: g5.2xlarge
      nodes: {min: 1, max: 3}
      sharing: {mode: mps, replicas: 2}
    training:
      instanceType: p4d.24xlarge
      nodes: {min: 0, max: 2}
      fabric: efa
  eks-gpu:triton:
    scorer:
      pool: scoring
      models: s3://example-models/scorer/1
      replicas: {min: 2, max: 4}
  eks-gpu:monitoring:
    gpuProcesses: true
    managedPrometheus: arn:aws:aps:eu-west-1:111122223333:workspace/ws-0b1c2d3e-4f50-4a61-8b72-93a4b5c6d7e8
    grafana:
      url: https://grafana.example.internal
      oidc: {issuer: "https://login.example.internal", clientId: grafana, clientSecret: signOnSecret}
