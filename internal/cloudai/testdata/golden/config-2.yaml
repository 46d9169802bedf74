# Imported from CloudAI: test config of everything.toml.
# A small model
# Put cloudai_nemorun.py beside this file, from src/cloudai/workloads/nemo_run in CloudAI.
#
# Not carried over as it was:
# - cmd_args.data.num_train_samples = 5: it is always the global batch × max_steps, as it is in CloudAI
# - HF_TOKEN is a secret, so its value is left out; export it before `trainyard run`
# - iterations: a sweep runs each point once, as it does in CloudAI
# - the goal: trials are ranked by tokens_per_s, as step time favours small batches; for CloudAI's order add `sweep: {minimize: step_time}`
# - agent_metrics: it has no counterpart
# - the scenario's pre_test: hooks are not run; put their commands in `setup`, or at the end of `run`
# - the scenario's job_status_check: each job file runs on its own, and one that fails stops no other

name: config
extends: nemo-run
image: registry.example.com/nemo:1.0
code: .
mounts:
  - /data:/data
secrets: [HF_TOKEN]

resources:
  nodes: [1, 2]
  gpus: 4

vars:
  task: pretrain
  recipe: tiny
  trainer_callbacks:
    - timing(every=1)
    - plain
  extra_args:
    value:
      - trainer.callbacks=${{ trainer_callbacks }}
  NCCL_ALGO: [Ring, Tree]

params:
  data:
    global_batch_size: 64
  optim:
    config:
      lr: 1e-4
      betas: [0.90, 0.95]
      warmup: 1_000
  trainer:
    strategy:
      context_parallel_size: 1
      tensor_model_parallel_size: [1, 16]

env:
  CACHE:
    expand: $HOME/cache
  ORDER: test
  NCCL_ALGO: ${{ NCCL_ALGO }}
