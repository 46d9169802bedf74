# Megatron-Core's rules for parallelism, checked before any GPU is asked for.
#
# Give the sizes below as params or vars of these names, or derive them from your own:
#
#   vars: {tp: '${{ model.tensor_parallel }}'}
#
# A rule is skipped when the size that it is about is unknown.

vars:
  tp: 1                        # tensor parallel size
  pp: 1                        # pipeline parallel size
  cp: 1                        # context parallel size
  ep: 1                        # expert parallel size
  etp: ${{ tp }}               # tensor parallel size of the experts
  vp: {required: false}        # virtual pipeline stages on each rank
  mbs: 1                       # micro batch size
  gbs: {required: false}       # global batch size
  seq_length: {required: false}
  sequence_parallel: false

  num_layers: {required: false}
  embedding_as_layer: false    # account_for_embedding_in_pipeline_split
  loss_as_layer: false         # account_for_loss_in_pipeline_split
  first_stage_layers: {required: false}
  last_stage_layers: {required: false}
  custom_layout: false         # a pipeline layout that places the layers itself
  num_attention_heads: {required: false}
  num_query_groups: {required: false}
  num_experts: {required: false}

  # Derived from the above.
  dp: ${{ total_gpus / (tp * pp * cp) }}
  microbatches: ${{ gbs / (mbs * dp) }}
  # The stages that have no size of their own, and the layers that they share.
  even_stages: ${{ pp - count([first_stage_layers, last_stage_layers], {# != nil}) }}
  even_layers: >-
    ${{ num_layers + count([embedding_as_layer, loss_as_layer], {#})
    - (first_stage_layers ?? 0) - (last_stage_layers ?? 0) }}

constraints:
  - check: total_gpus > 0
    message: Megatron needs GPUs; set resources.gpus
  - check: all([tp, pp, cp, ep, etp], {# >= 1 && # % 1 == 0})
    message: each parallel size must be a whole number, 1 or more
  - check: all([vp ?? 1, mbs, gbs ?? 1, num_layers ?? 1], {# >= 1 && # % 1 == 0})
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
    message: the layers must divide evenly over the pipeline stages, with num_layers=${{ num_layers }} and pp=${{ pp }}
  - when: vp != nil && !custom_layout
    check: >-
      (even_stages == 0 || (even_layers / even_stages) % vp == 0)
      && (first_stage_layers ?? 0) % vp == 0 && (last_stage_layers ?? 0) % vp == 0
    message: the layers of each pipeline stage must divide by vp, with num_layers=${{ num_layers }} and pp=${{ pp }}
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
