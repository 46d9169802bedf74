name: llama3-8b
image: nvcr.io/nvidia/nemo:25.07
mounts: [/lustre/data:/data]
code: none
output: /lustre/me/${{ name }}/${{ started }}
resources:
  nodes: ${{ size.nodes }}
  gpus: 8
  gpu_type: H100
  cpus: 48
  memory: 240GiB
  storage: 50 GB
  time: 12:00:00
env:
  NCCL_DEBUG: WARN
  HF_HOME: {expand: $HOME/hf}
pass_env: [CUDA_HOME]
secrets: [WANDB_API_KEY]
setup: module load cuda
wrap: numactl --interleave=all
run: |
  torchrun train.py --lr ${{ lr }} --tp ${{ model.tp }} --out "$TRAINYARD_OUTPUT" ${{ overrides }}
params:
  lr: [1e-4, 3e-4]
  model: {tp: [1, 2, 16]}
  hidden: {value: [512, 256]}
  size: [{batch: 8, nodes: 1}, {batch: 32, nodes: 4}]
  samples: ${{ size.batch * 100 }}
vars:
  recipe: llama
constraints:
  - total_gpus % model.tp == 0
  - {check: model.tp <= resources.gpus, message: tensor parallelism must stay within a node}
success:
  stderr: ['max_steps=\d+. reached']
  stdout: []
  ignore_exit_code: false
metrics:
  loss: '\btrain_loss[:=] *(\S+)'
  step_time: {pattern: 'train_step_timing in s[:=] *(\S+)', reduce: mean, skip: 1}
  samples_per_s: {expr: size.batch / step_time}
retry:
  failures: 1
  rules: [{pattern: 'flaky loader'}]
checkpoint:
  marker: 'successfully saved checkpoint'
  stopped: 'exiting program after'
  max_time: 14d
  signal: SIGUSR1
hang: 45m
sweep:
  minimize: step_time
  trials: 200
  seed: 1
  early_stop: {metric: loss}
  target: 0.5
  budget: {gpu_hours: 500}
  max_failures: 20
notify: [team-slack]
slurm: {account: x, qos: y, sbatch: {constraint: gpu, exclusive: True}, srun: [--mpi=pmix]}
