# A NeMo 2 recipe, started through NeMo-Run's command line with one task for each GPU.
#
# Set image, vars.task and vars.recipe. Every param, those that you add too, reaches the recipe as
# dotted.name=value, and a list is swept.

extends: megatron

vars:
  task: {required: true, help: pretrain or finetune}
  recipe: {required: true, help: the name of a recipe such as llama3_8b}
  script: cloudai_nemorun.py    # the NeMo-Run entry point, in your code or in the image
  extra_args: {value: []}       # further words, after the params
  # Set num_layers here too, for the checks. It does not reach the model.

  # Once anything under log.tensorboard is set, its folder and name have defaults.
  tensorboard_defaults: >-
    ${{ len(log.tensorboard ?? {}) == 0 ? nil : [
    (log.tensorboard.save_dir ?? nil) == nil ? "log.tensorboard.save_dir=logs" : nil,
    (log.tensorboard.name ?? nil) == nil ? "log.tensorboard.name=default" : nil] }}

params:
  trainer:
    max_steps: 100
    val_check_interval: 1000
    num_nodes: ${{ resources.nodes }}
    strategy:
      tensor_model_parallel_size: 1
      pipeline_model_parallel_size: 1
      context_parallel_size: 2
      virtual_pipeline_model_parallel_size: {required: false}
    plugins:
      fp8: {required: false}
      fp8_margin: {required: false}
      fp8_amax_history_len: {required: false}
      fp8_amax_compute_algo: {required: false}
      fp8_wgrad: {required: false}
      fp8_params: {required: false}
      grad_reduce_in_fp32: {required: false}
    callbacks: {required: false}
    log_every_n_steps: 1
    devices: ${{ resources.gpus }}
  log:
    ckpt:
      save_on_train_epoch_end: {required: false}
      save_last: {required: false}
    tensorboard:
      save_dir: {required: false}
      name: {required: false}
  data:
    seq_length: 8192
    micro_batch_size: 1
    global_batch_size: 1
    num_train_samples: ${{ data.global_batch_size * trainer.max_steps }}
  optim:
    config:
      use_precision_aware_optimizer: {required: false}

constraints:
  - check: trainyard.image != nil
    message: nemo-run needs an image, such as nvcr.io/nvidia/nemo:25.07, or `none` where NeMo is installed

resources:
  gpus: 8
  tasks: ${{ max(resources.gpus, 1) }}

env:
  CLOUDAI_NEMO_TASK: ${{ task }}
  CLOUDAI_NEMO_RECIPE: ${{ recipe }}
  NEMO_LOG_MEMORY_USAGE: 1
  NCCL_P2P_NET_CHUNKSIZE: '${{ pp > 1 ? 2097152 : nil }}'

run: python ${{ script }} --factory ${{ recipe }} -y ${{ overrides }} ${{ words(tensorboard_defaults) }} ${{ words(extra_args) }}

success:
  # Lightning logs: `Trainer.fit` stopped: `max_steps=100` reached.
  stderr: ['max_steps=\d+`? reached']

metrics:
  loss:
    pattern: '(?:global_step[:=] *(?P<step>\d+).*)?reduced_train_loss[:=] *(?P<value>\S+)'
  step_time:
    pattern: '(?:global_step[:=] *(?P<step>\d+).*)?train_step_timing in s[:=] *(?P<value>\S+)'
    reduce: mean
    skip: 1    # the first step includes the warm-up
  tokens_per_s:
    expr: data.global_batch_size * data.seq_length / step_time

sweep:
  maximize: tokens_per_s    # step time would favour the smallest batch

slurm:
  srun:
    - --mpi=pmix
    - '${{ (trainyard.image ?? "none") != "none" ? "--no-container-mount-home" : nil }}'
