# Imported from CloudAI: test repeated of everything.toml.
# A small model
# Put cloudai_nemorun.py beside this file, from src/cloudai/workloads/nemo_run in CloudAI.
#
# Not carried over as it was:
# - cmd_args.data.num_train_samples = 5: it is always the global batch × max_steps, as it is in CloudAI
# - cmd_args.note: no shell expands the value
# - HF_TOKEN is a secret, so its value is left out; export it before `trainyard run`
# - dependencies: start_post_comp on pinned/nodes; keep the order with `trainyard run pinned_nodes.yaml && trainyard run repeated.yaml`
# - dependencies: end_post_comp on network; that test was not imported
# - paths under /cloudai_run_results, /cloudai_install and /cloudai_workspace are not mounted; write to $TRAINYARD_OUTPUT
# - weight: tests are not graded
# - the scenario's pre_test: hooks are not run; put their commands in `setup`, or at the end of `run`
# - the scenario's job_status_check: each job file runs on its own, and one that fails stops no other

name: repeated
extends: nemo-run
image: registry.example.com/nemo:1.0
code: .
mounts:
  - /data:/data
secrets: [HF_TOKEN]
wrap: numactl --cpunodebind=$((LOCAL_RANK/4)) --membind=$((LOCAL_RANK/4)) nsys profile --output=/cloudai_run_results/profile --force-overwrite=true

resources:
  nodes: 2
  gpus: 4
  time: 1h30m

vars:
  task: pretrain
  recipe: tiny
  extra_args:
    value:
      - peft.target_modules=['linear_qkv']
      - note=${{ '${{' }} not an expression }}

params:
  data:
    global_batch_size: 64
  optim:
    config:
      lr: 1e-4
      betas:
        value: [0.90, 0.95]
      warmup: 1_000
  trainer:
    strategy:
      context_parallel_size: 1
    max_steps: 20
  log:
    tensorboard:
      save_dir: logs

env:
  CACHE:
    expand: $HOME/cache
  ORDER: scenario
  ENABLE_NUMA_CONTROL: 1

sweep:
  trials: 3
  parallel: 1

slurm:
  sbatch:
    exclude: n7,n9
  srun:
    - --label
    - --comment=a b
