# The config of the worker in docker-compose.yml. Its jobs run in its own container, and end if that is restarted.
clusters:
  demo:
    backend: local
    root: /var/lib/trainyard/demo
    store: {url: s3://trainyard/demo, endpoint: 'http://store:8333', region: us-east-1}
