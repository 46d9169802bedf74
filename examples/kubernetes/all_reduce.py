"""Sums a one from every GPU, and checks the total."""

import os

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
total = torch.ones(1, device="cuda")
dist.all_reduce(total)
assert total.item() == dist.get_world_size()
if dist.get_rank() == 0:
    print("all ranks agree")
dist.destroy_process_group()
