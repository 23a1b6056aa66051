# One language model that no node holds, served across two nodes over EFA. This is experimental: no GPU has run it.
# Set the key first: pulumi config set --secret giantKey
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:giantKey: {secure: placeholder}
  eks-gpu:cluster:
    networkPolicy: true
  eks-gpu:gpuPools:
    fabric:
      instanceType: p5.48xlarge
      nodes: {min: 0, max: 4}  # one group, and a second while an update lasts
      fabric: efa
      zones: [us-east-1a]
  eks-gpu:triton:
    giant:
      pool: fabric
      gpus: 8
      nodes: 2
      backend: vllm
      api: openai
      image: registry.example.com/tritonserver:26.07-vllm-efa  # built from examples/efa-image
      models: s3://example-models/giant/1
      args: [--tokenizer=/model-repository/giant/tokenizer]
      apiKey: giantKey
