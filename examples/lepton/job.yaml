# Copy this beside your train.py:
#
#   trainyard run job.yaml --cluster west
name: finetune
image: registry.example.com/training:1
resources: {nodes: 2, gpus: 8, gpu_type: h100, time: 4h}

# The output is on a volume, so later attempts find the checkpoints.
output: /workspace/${{ user }}/${{ name }}/${{ started }}
checkpoint: {marker: saved checkpoint, max_time: 3d}

lepton:
  shm: 64GiB
  ports: [6006]
  secrets: {HF_TOKEN: team-hf-token}

run: |
  torchrun --nnodes "$NNODES" --node-rank "$NODE_RANK" --nproc-per-node ${{ resources.gpus }} \
    --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" \
    train.py --output "$TRAINYARD_OUTPUT"
