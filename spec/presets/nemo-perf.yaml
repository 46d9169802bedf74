# NeMo's performance settings on Slurm: one task for each GPU, bound to its NUMA node, on nodes of its own.
#
# Set resources.gpu_type (h100, b200 or gb200), resources.nodes and run. For Hugging Face or Weights & Biases,
# add HF_TOKEN or WANDB_API_KEY to secrets. Commands to run first go in setup.

image: nvcr.io/nvidia/nemo:dev

pass_env: [NEMO_HOME]

vars:
  nemo_home: ${{ pass_env.NEMO_HOME }}    # a folder to mount for NeMo's models and data
  network: {required: false, help: the value of sbatch's --network}
  gb200: ${{ resources.gpu_type == "gb200" }}
  ranks_per_numa_node: '${{ gb200 ? 2 : 4 }}'
  pyxis: ${{ (trainyard.image ?? "none") != "none" }}

resources:
  gpus: '${{ gb200 ? 4 : 8 }}'
  tasks: ${{ max(resources.gpus, 1) }}
  time: 30m

mounts:
  - ${{ nemo_home }}:${{ nemo_home }}

env:
  TORCH_NCCL_AVOID_RECORD_STREAMS: 1    # NCCL's buffers are not cached
  NCCL_NVLS_ENABLE: 0                   # NVLink SHARP costs memory
  NVTE_FLASH_ATTN: 1                    # cuDNN's fused attention needs both of these
  NVTE_FUSED_ATTN: 1
  NEMO_LOG_MEMORY_USAGE: 1
  TOKENIZERS_PARALLELISM: "False"
  HF_HUB_OFFLINE: '${{ "HF_TOKEN" in secrets ? 0 : 1 }}'
  # Expandable segments fail on the B200.
  PYTORCH_CUDA_ALLOC_CONF: '${{ resources.gpu_type == "b200" ? nil : "expandable_segments:True" }}'
  NCCL_NET_GDR_LEVEL: '${{ gb200 ? "PHB" : nil }}'    # NCCL 2.25
  NCCL_NET_GDR_C2C: '${{ gb200 ? 1 : nil }}'          # NCCL 2.26
  NEMO_HOME: ${{ nemo_home }}
  NEMORUN_HOME: {expand: $TRAINYARD_OUTPUT}

wrap: >-
  numactl --cpunodebind=$((LOCAL_RANK/${{ ranks_per_numa_node }}))
  --membind=$((LOCAL_RANK/${{ ranks_per_numa_node }}))

slurm:
  gres: false    # whole nodes come with their GPUs; set true where Slurm must be asked for them
  container: pyxis
  sbatch:
    exclusive: true
    mem: '${{ resources.memory == nil ? 0 : nil }}'    # all of it, unless the job says how much
    network: ${{ network }}
    # An NVL72 rack has 18 nodes of 4 GPUs. A larger job is cut into the largest equal parts that fit in one.
    segment: '${{ resources.gpus == 4 && resources.nodes > 18 ? findLast(1..18, resources.nodes % # == 0) : nil }}'
  srun:
    - --mpi=pmix
    - '${{ pyxis ? "--no-container-mount-home" : nil }}'
    - '${{ pyxis ? "--container-writable" : nil }}'
