# Two teams queue training jobs for one EFA pool and borrow from each other. One also has notebooks, and serves models
# from MIG instances.
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:install:
    training: true
    kserve: true
  eks-gpu:cluster:
    admins: [arn:aws:iam::111122223333:role/platform-admins]
    teams:
      vision:
        roles: [arn:aws:iam::111122223333:role/vision-researchers]
        pools:
          train: 16
          notebooks: 8
          serve: {1g.5gb: 4, 3g.20gb: 2}
        borrow: true
        policies: [arn:aws:iam::111122223333:policy/vision-models]
      speech:
        roles: [arn:aws:iam::111122223333:role/speech-researchers]
        pools: {train: 16}
        borrow: true
  eks-gpu:gpuPools:
    train:
      instanceType: p5.48xlarge
      nodes: {min: 0, max: 4}
      fabric: efa
      zones: [us-east-1a]
    notebooks:
      instanceType: g6.2xlarge
      nodes: {min: 0, max: 2}
      zones: [us-east-1a]
      sharing: {mode: time-slicing, replicas: 4}
    serve:
      instanceType: p4d.24xlarge
      nodes: {min: 0, max: 1}
      zones: [us-east-1a]
      sharing: {mode: mig, profiles: {3g.20gb: 1, 1g.5gb: 4}}
  eks-gpu:storage:
    datasets:
      type: lustre
      sizeGib: 2400
      zone: us-east-1a
      source: s3://example-data/training
      teams: [vision, speech]
    home:
      type: efs
      teams: [vision, speech]
