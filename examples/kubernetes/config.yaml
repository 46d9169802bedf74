# A site's details, with made-up values. The job file holds none of them.
clusters:
  eks:
    backend: kubernetes
    store: s3://example-bucket/trainyard   # carries the code to the pods
    secrets:
      WANDB_API_KEY: {env: WANDB_API_KEY}
    defaults:
      image: registry.example.com/training:efa
    kubernetes:
      context: prod
      namespace: ml
      volumes: {/fsx: fsx-claim}
      gpu_types:
        a100: {nvidia.com/gpu.family: ampere}
        h100: {nvidia.com/gpu.family: hopper}
      cpus_per_gpu: 6
      memory_per_gpu: 30GiB
      node_selector: {topology.kubernetes.io/zone: example-1a}
      debug_pool: {pool: debug}            # for jobs with a single GPU
      tolerations: ['nvidia.com/gpu:NoSchedule']
      pull_secrets: [registry]
      labels: {team: vision}
