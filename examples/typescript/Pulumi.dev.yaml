# Also run `openssl rand -hex 32 | pulumi config set --secret embedderKey`.
config:
  aws:region: us-east-1
