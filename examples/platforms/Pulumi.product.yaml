# A product that answers from its own documents: an LLM behind HTTPS and a key, and a vector database on CPU nodes.
# Set the key first: pulumi config set --secret assistantKey
config:
  aws:region: us-east-1
  eks-gpu:environment: prod
  eks-gpu:assistantKey: {secure: placeholder}
  eks-gpu:cluster:
    apiAccess:
      private: [10.20.0.0/16]
    admins: [arn:aws:iam::111122223333:role/platform-admins]
    teams:
      search:
        roles: [arn:aws:iam::111122223333:role/search-developers]
        cpuPools: [vectors]
        cpu: 12
        memory: 96Gi
        diskGib: 300
  eks-gpu:cpuPools:
    vectors:
      instanceType: r7i.2xlarge
      nodes: 2
  eks-gpu:gpuPools:
    llm:
      instanceType: g6e.12xlarge
      nodes: {min: 1, max: 3}
  eks-gpu:storage:
    weights:
      type: s3
      source: s3://example-models/weights
  eks-gpu:triton:
    assistant:
      pool: llm
      gpus: 4
      backend: vllm
      api: openai
      models: s3://example-models/assistant/1
      volumes: {/weights: weights}
      args: [--tokenizer=/weights/assistant]
      apiKey: assistantKey
      allowFrom: [search]
      expose:
        hostname: assistant.example.com
        hostedZoneId: Z0000000000EXAMPLE000
        allow: [10.20.0.0/16]
