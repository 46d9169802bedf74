# Imported from CloudAI: test pinned/nodes of everything.toml.
# Put cloudai_nemorun.py beside this file, from src/cloudai/workloads/nemo_run in CloudAI.
#
# Not carried over as it was:
# - git_repos: repositories are not cloned; add a checkout to `mounts`, or put it beside the job file
# - the scenario's pre_test: hooks are not run; put their commands in `setup`, or at the end of `run`
# - the scenario's job_status_check: each job file runs on its own, and one that fails stops no other

name: pinned/nodes
extends: nemo-run
image: /images/nemo.sqsh
code: .

resources:
  nodes: 4
  gpus: 4
  time: 1h

vars:
  task: finetune
  recipe: tiny
  num_layers: 8
  extra_args:
    value:
      - --dryrun
      - model.seed=7

params:
  data:
    global_batch_size: 16

slurm:
  sbatch:
    nodelist: n[1-3],n5
