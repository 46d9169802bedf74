# Imported from CloudAI: slurm.toml.
# Point TRAINYARD_CONFIG at this file, or copy the cluster into your own config.
#
# Not carried over as it was:
# - ntasks_per_node = 1: NeMo gets one task for each GPU; resources.tasks changes that
# - extra_sbatch_args: -C fast; write it under slurm.sbatch, by its long name
# - install_path: nothing is installed; images are kept under the cluster's root
# - partitions: groups of nodes have no names here; use slurm.sbatch.nodelist

default_cluster: made-up

clusters:
  made-up:
    backend: slurm
    root: /shared/results/trainyard
    slurm:
      partition: batch
      account: research
      srun:
        - --mpi=pmi2
        - --container-mount-home
      sbatch:
        constraint: gpu
        comment: a b
        exclusive: true
    defaults:
      resources:
        gpus: 4
      env:
        ORDER: system
        NCCL_IB_TIMEOUT: 020
