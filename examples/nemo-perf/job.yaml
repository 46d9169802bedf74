# Llama 3 70B on two GB200 racks, with NeMo's performance settings.
#
#   trainyard plan --script examples/nemo-perf/job.yaml
#   trainyard run examples/nemo-perf/job.yaml --nodes 72 global_batch_size=288
name: llama3-70b-perf
extends: [megatron, nemo-perf]
image: nvcr.io/nvidia/nemo:25.07
code: none

resources: {nodes: 36, gpu_type: gb200}
secrets: [HF_TOKEN]    # which also turns Hugging Face's offline mode off

vars:
  nemo_home: /shared/nemo
  num_layers: 80
  global_batch_size: 144

params:
  trainer:
    num_nodes: ${{ resources.nodes }}
    devices: ${{ resources.gpus }}
    max_steps: 50
    strategy:
      tensor_model_parallel_size: 2
      pipeline_model_parallel_size: 4
      context_parallel_size: 1
      virtual_pipeline_model_parallel_size: 5
  data:
    micro_batch_size: 1
    global_batch_size: ${{ global_batch_size }}

setup: ulimit -c 0
run: nemo llm pretrain --factory llama3_70b -y ${{ overrides }}

success:
  stderr: ['max_steps=\d+`? reached']
metrics:
  step_time: {pattern: 'train_step_timing in s[:=] *(\S+)', reduce: median, skip: 1}
