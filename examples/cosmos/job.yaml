# Copy this into your Cosmos checkout. It runs on either cluster of config.yaml:
#
#   trainyard run job.yaml --cluster training
#   trainyard run job.yaml --cluster cloud
name: edge-control
extends: cosmos

resources: {nodes: 4, time: 4h}

vars:
  group: transfer
  config: configs/train.py

params:
  experiment: edge_control
  job: {group: '${{ group }}', name: '${{ name }}'}

run: |
  torchrun --nnodes "$NNODES" --node-rank "$NODE_RANK" --nproc-per-node ${{ resources.gpus }} \
    --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" \
    -m scripts.train --config=${{ config }} -- ${{ overrides }}
