# One team serves its own models through KServe, on slices of A100s.
config:
  aws:region: us-east-1
  eks-gpu:environment: dev
  eks-gpu:install: {kserve: true}
  eks-gpu:cluster:
    admins: [arn:aws:iam::111122223333:role/platform]
    teams:
      search:
        roles: [arn:aws:iam::111122223333:role/search]
        policies: [arn:aws:iam::111122223333:policy/read-search-models]
        pools: {a100: {1g.5gb: 2}}
  eks-gpu:gpuPools:
    a100: {instanceType: p4d.24xlarge, nodes: 1, sharing: {mode: mig, profiles: {3g.20gb: 1, 1g.5gb: 4}}}
