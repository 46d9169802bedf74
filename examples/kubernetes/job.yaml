# Checks that NCCL works across two nodes, as a PyTorchJob:
#   TRAINYARD_CONFIG=config.yaml trainyard plan job.yaml --script
name: all-reduce
resources: {nodes: 2, gpus: 8, gpu_type: a100, time: 10m}
output: /fsx/runs/${{ id }}
env: {FI_PROVIDER: efa}
setup: nvidia-smi --list-gpus
run: torchrun --nproc-per-node ${{ resources.gpus }} all_reduce.py
success:
  stdout: [all ranks agree]
kubernetes:
  gpu_memory: 80GiB
  efa: 4
  labels: {project: bring-up}
