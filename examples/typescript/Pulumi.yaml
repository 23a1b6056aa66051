name: gpus-typescript
description: A GPU platform from TypeScript. First run `pulumi package add ../../package`.
runtime: nodejs
options:
  refresh: always # or an edit to `nodes` would undo the autoscaler's work
config:
  pulumi:disable-default-providers:
    value: [kubernetes]
