# Cosmos training, with outputs and caches under a folder for each user, and runs filed by group, name and time.
#
# Set vars.group and run. What differs between sites (vars.users_root, the image, the account, WANDB_ENTITY)
# belongs in each cluster's defaults, so that --cluster alone moves a job. `code: none` turns staging off.

vars:
  group: {required: true, help: the folder that related runs are filed under}
  users_root: {required: false, help: the folder that holds a folder for each user}
  user_root: ${{ users_root }}/${{ trainyard.user }}

constraints:
  - check: user_root != nil
    message: cosmos needs a folder for outputs and caches; set vars.users_root in the cluster's defaults, or vars.user_root

resources:
  gpus: 8

output: ${{ user_root }}/runs/${{ group }}/${{ trainyard.name }}/${{ trainyard.started }}

mounts:
  - '${{ trainyard.backend == "slurm" ? user_root : nil }}'

secrets: [WANDB_API_KEY]

env:
  TORCH_NCCL_ENABLE_MONITORING: 0
  TORCH_NCCL_AVOID_RECORD_STREAMS: 1
  TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC: 1800
  PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
  IMAGINAIRE_OUTPUT_ROOT: ${{ user_root }}/imaginaire4-output
  IMAGINAIRE_CACHE_DIR: ${{ user_root }}/imaginaire4-cache
  TORCH_HOME: ${{ user_root }}/imaginaire4-cache
  ENABLE_ONELOGGER: '${{ trainyard.backend == "slurm" ? "True" : "False" }}'
