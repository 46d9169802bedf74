# A site's details, with made-up values. The job file holds none of them.
default_cluster: training

clusters:
  training:
    backend: slurm
    root: /shared/trainyard
    slurm: {account: world-models, partition: batch}
    secrets:
      WANDB_API_KEY: {env: WANDB_API_KEY}
    defaults:
      image: /shared/images/cosmos.sqsh
      vars: {users_root: /shared/users}
      env: {WANDB_ENTITY: example-team}

  cloud:
    backend: lepton
    store: {url: 's3://example-bucket/trainyard', region: us-east-1, credentials: ~/.config/trainyard/s3.json}
    lepton:
      node_group: h100-pool
      volumes: {/workspace: 'node-nfs:workspace'}
      pull_secrets: [example-registry]
      ports: [8000, 7777, 29500, 8501-8509]
    secrets:
      WANDB_API_KEY: {env: WANDB_API_KEY}
    defaults:
      image: registry.example.com/cosmos:1.0
      resources: {gpu_type: h100}
      vars: {users_root: /workspace/users}
      env: {WANDB_ENTITY: example-team}
