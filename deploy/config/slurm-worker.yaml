# A worker's config on a Slurm login node, with made-up values.
ui: https://temporal.example.com
clusters:
  h100:
    backend: slurm
    root: /lustre/trainyard               # the compute nodes must see it
    store: s3://example-bucket/h100       # carries code from laptops, and logs to them
    max_jobs: 500
    slurm: {account: research, partition: batch}
    secrets:                              # any job of the team can ask for these
      WANDB_API_KEY: {file: /etc/trainyard/secrets/wandb}
notify:
  team-slack: {slack: {file: /etc/trainyard/secrets/slack}}
