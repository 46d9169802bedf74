# Finds the fastest way to split Llama 3 8B over one node: 54 points, of which 42 fit.
#
#   trainyard plan examples/nemo-run/job.yaml
#   trainyard run examples/nemo-run/job.yaml
name: llama3-8b-parallelism
extends: nemo-run
image: nvcr.io/nvidia/nemo:25.07
code: .

resources: {nodes: 1, gpus: 8, time: 30m}

vars:
  task: pretrain
  recipe: llama3_8b
  script: train.py
  num_layers: 32

params:
  trainer:
    strategy:
      tensor_model_parallel_size: [1, 2, 4]
      pipeline_model_parallel_size: [1, 2, 4]
      context_parallel_size: [1, 2]
  data:
    global_batch_size: [128, 256, 512]
