"""One rank of a small DistributedDataParallel job, which goes on from its checkpoint if there is one."""

import argparse
import json
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import feedline as fl
from feedline import transforms as T

parser = argparse.ArgumentParser()
parser.add_argument("source")
parser.add_argument("storage_options", type=json.loads)
parser.add_argument("folder", type=Path)
parser.add_argument("rank", type=int)
parser.add_argument("world_size", type=int)
parser.add_argument("--hang-after", type=int)
job = parser.parse_args()

dist.init_process_group(
    "gloo", f"file://{job.folder}/group-{job.world_size}", rank=job.rank, world_size=job.world_size
)
image = fl.Image("jpg", [T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.25)])
data = fl.Dataset(job.source, (image, fl.Int("cls")), storage_options=job.storage_options)
loader = fl.Loader(data, global_batch_size=8, shuffle=True, block_size=3, last_batch="drop", output="torch")

torch.manual_seed(0)
net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(400, 5))
optimiser = torch.optim.SGD(net.parameters(), 0.02, momentum=0.9)
parts = {"net": net, "optimiser": optimiser, "loader": loader}
checkpoint = job.folder / "checkpoint.pt"
if checkpoint.exists():
    for name, state in torch.load(checkpoint).items():
        parts[name].load_state_dict(state)

parallel, steps = nn.parallel.DistributedDataParallel(net), 0
while loader.epoch < 3:
    for images, labels in loader:
        optimiser.zero_grad()
        nn.functional.cross_entropy(parallel(images), labels % 5).backward()
        optimiser.step()
        steps += 1
        if job.rank == 0 and loader.state_dict()["step"] % 3 == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
        if steps == job.hang_after:
            print("hanging", flush=True)
            signal.pause()
dist.barrier()
dist.destroy_process_group()
