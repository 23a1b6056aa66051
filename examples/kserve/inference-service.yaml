# kubectl -n search apply -f inference-service.yaml
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: embedder
spec:
  predictor:
    serviceAccountName: eks-gpu-team  # has the team's IAM role
    model:
      modelFormat: {name: triton}
      runtime: triton-a100-1g.5gb  # one 1g.5gb slice of the pool a100
      storageUri: s3://acme-models/search/  # a Triton model repository, such as models/example
