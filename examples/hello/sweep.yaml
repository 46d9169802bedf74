# The same job for six learning rates, ranked by the loss.
extends: [./job.yaml]
name: hello-sweep
params:
  lr: [0.01, 0.03, 0.1, 0.3, 1, 3]
  epochs: 6
sweep:
  minimize: loss
