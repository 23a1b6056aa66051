name: gpus-yaml
description: A GPU platform from Pulumi YAML. First run `pulumi package add ../../package`.
runtime: yaml
options:
  refresh: always # or an edit to `nodes` would undo the autoscaler's work
config:
  pulumi:disable-default-providers:
    value: [kubernetes]
resources:
  platform:
    type: eks-gpu:GpuPlatform
    properties:
      environment: dev
      gpuPools:
        notebooks:
          instanceType: g6.2xlarge
          nodes: 1
          capacity: spot
          sharing: {mode: time-slicing, replicas: 4}
outputs:
  slotsPerNode: ${platform.pools["notebooks"].slots[0].perNode}
  # Where other teams' PlatformReference looks.
  eksGpu: ${platform.stackOutputs}
