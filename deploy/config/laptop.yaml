# A laptop's config for the team in docker-compose.yml, through `ssh -L` or on its host. Also set
# TEMPORAL_ADDRESS=127.0.0.1:7233, and the store's keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
default_cluster: demo
ui: http://127.0.0.1:8233
clusters:
  demo:
    backend: local
    # The worker knows the store by another address. Everything else comes from the worker.
    store: {url: s3://trainyard/demo, endpoint: 'http://127.0.0.1:8333', region: us-east-1}
