# Megatron-Core's rules for parallelism, checked before any GPU is asked for.
#
# Each size is found under its usual names in Megatron-LM, NeMo and Megatron-Bridge. For any other name, say
# where it is:
#
#   vars: {tp: '${{ parallel.tensor }}'}
#
# A rule about a size that is not found is skipped.

vars:
  tp: >-
    ${{ model.tp ?? tensor_model_parallel_size ?? model.tensor_model_parallel_size
    ?? trainer.strategy.tensor_model_parallel_size ?? 1 }}
  pp: >-
    ${{ model.pp ?? pipeline_model_parallel_size ?? model.pipeline_model_parallel_size
    ?? trainer.strategy.pipeline_model_parallel_size ?? 1 }}
  cp: >-
    ${{ model.cp ?? context_parallel_size ?? model.context_parallel_size
    ?? trainer.strategy.context_parallel_size ?? 1 }}
  vp: >-
    ${{ model.vp ?? virtual_pipeline_model_parallel_size ?? model.virtual_pipeline_model_parallel_size
    ?? trainer.strategy.virtual_pipeline_model_parallel_size ?? nil }}
  ep: >-
    ${{ model.ep ?? expert_model_parallel_size ?? model.expert_model_parallel_size
    ?? trainer.strategy.expert_model_parallel_size ?? 1 }}
  etp: >-
    ${{ model.etp ?? expert_tensor_parallel_size ?? model.expert_tensor_parallel_size
    ?? trainer.strategy.expert_tensor_parallel_size ?? tp }}
  sequence_parallel: ${{ model.sequence_parallel ?? trainer.strategy.sequence_parallel ?? false }}

  mbs: ${{ micro_batch_size ?? data.micro_batch_size ?? train.micro_batch_size ?? model.micro_batch_size ?? 1 }}
  gbs: ${{ global_batch_size ?? data.global_batch_size ?? train.global_batch_size ?? model.global_batch_size ?? nil }}
  seq_length: ${{ data.seq_length ?? model.seq_length ?? model.config.seq_length ?? nil }}

  num_layers: ${{ model.num_layers ?? model.config.num_layers ?? nil }}
  num_attention_heads: ${{ model.num_attention_heads ?? model.config.num_attention_heads ?? nil }}
  num_query_groups: ${{ model.num_query_groups ?? model.config.num_query_groups ?? nil }}
  num_experts: ${{ model.num_moe_experts ?? model.config.num_moe_experts ?? nil }}

  # How the layers are placed on the pipeline's stages.
  embedding_as_layer: >-
    ${{ account_for_embedding_in_pipeline_split ?? model.account_for_embedding_in_pipeline_split
    ?? trainer.strategy.account_for_embedding_in_pipeline_split ?? false }}
  loss_as_layer: >-
    ${{ account_for_loss_in_pipeline_split ?? model.account_for_loss_in_pipeline_split
    ?? trainer.strategy.account_for_loss_in_pipeline_split ?? false }}
  first_stage_layers: >-
    ${{ decoder_first_pipeline_num_layers ?? model.num_layers_in_first_pipeline_stage
    ?? trainer.strategy.num_layers_in_first_pipeline_stage ?? nil }}
  last_stage_layers: >-
    ${{ decoder_last_pipeline_num_layers ?? model.num_layers_in_last_pipeline_stage
    ?? trainer.strategy.num_layers_in_last_pipeline_stage ?? nil }}
  # A layout places each layer itself, so the rules about layers don't apply.
  custom_layout: >-
    ${{ (pipeline_model_parallel_layout ?? model.pipeline_model_parallel_layout
    ?? trainer.strategy.pipeline_model_parallel_layout ?? nil) != nil }}

  dp: ${{ total_gpus / (tp * pp * cp) }}
  microbatches: ${{ gbs / (mbs * dp) }}
  # The stages that have no size of their own, and the layers that they share.
  even_stages: '${{ pp - (first_stage_layers == nil ? 0 : 1) - (last_stage_layers == nil ? 0 : 1) }}'
  even_layers: >-
    ${{ num_layers + (embedding_as_layer ? 1 : 0) + (loss_as_layer ? 1 : 0)
    - (first_stage_layers ?? 0) - (last_stage_layers ?? 0) }}

constraints:
  - check: total_gpus > 0
    message: Megatron needs GPUs; set resources.gpus
  - check: 'all([tp, pp, cp, ep, etp], # >= 1 && # % 1 == 0)'
    message: each parallel size must be a whole number, 1 or more
  - check: 'all([vp ?? 1, mbs, gbs ?? 1, num_layers ?? 1], # >= 1 && # % 1 == 0)'
    message: vp, the batch sizes and num_layers must be whole numbers, 1 or more

  - check: total_gpus >= tp * pp * cp
    message: one copy of the model needs tp × pp × cp GPUs, more than the job has
  - check: total_gpus % (tp * pp * cp) == 0
    message: the GPUs must divide by tp × pp × cp
  - check: total_gpus % (etp * ep * pp) == 0
    message: the GPUs must divide by etp × ep × pp
  - when: gbs != nil
    check: gbs % (mbs * dp) == 0
    message: the global batch must divide by the micro batch × the data parallel size

  - when: vp != nil
    check: pp > 1
    message: a virtual pipeline (vp) needs more than one pipeline stage
  - when: vp != nil && !custom_layout
    check: num_layers != nil
    message: a virtual pipeline (vp) can't be checked without num_layers
  - when: num_layers != nil && !custom_layout
    check: 'even_stages > 0 ? even_layers > 0 && even_layers % even_stages == 0 : even_stages == 0 && even_layers == 0'
    message: num_layers=${{ num_layers }} must divide evenly over the pp=${{ pp }} pipeline stages
  - when: vp != nil && !custom_layout
    check: even_stages == 0 || (even_layers / even_stages) % vp == 0
    message: the layers on each pipeline stage must divide by vp, with num_layers=${{ num_layers }} and pp=${{ pp }}
  - when: vp != nil && !custom_layout
    check: (first_stage_layers ?? 0) % vp == 0 && (last_stage_layers ?? 0) % vp == 0
    message: the layers on the first and last pipeline stages must divide by vp
  - when: vp != nil && gbs != nil
    check: microbatches % pp == 0
    message: with a virtual pipeline, the micro batches of a step, gbs / (mbs × dp), must divide by pp

  - when: num_attention_heads != nil
    check: num_attention_heads > 0 && num_attention_heads % tp == 0
    message: the attention heads must divide by tp
  - when: num_query_groups != nil
    check: num_query_groups > 0 && (num_query_groups % tp == 0 || tp % num_query_groups == 0)
    message: the query groups must be a multiple or a divisor of tp
  - when: num_experts != nil
    check: num_experts > 0 && num_experts % ep == 0
    message: the experts must divide by ep
  - when: sequence_parallel
    check: tp > 1
    message: sequence parallelism needs tensor parallelism
  - when: seq_length != nil && cp > 1
    check: seq_length > 0 && seq_length % (2 * cp) == 0
    message: the sequence length must divide by 2 × cp
