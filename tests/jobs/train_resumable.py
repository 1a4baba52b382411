"""Trains for three epochs with a checkpoint every fourth step, from the last one if there is one."""

import json
import os
import sys

import torch

import feedline as fl
from support import training_fields

shards, url, options, kill_at = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), int(sys.argv[4])
torch.manual_seed(0)
torch.set_num_threads(1)
layers = [torch.nn.Flatten(), torch.nn.Linear(192, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout()]
model = torch.nn.Sequential(*layers, torch.nn.Linear(16, 100))
optimiser = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=30)
loader = fl.Loader(fl.Dataset(shards, training_fields()), 10, shuffle=True, output="torch")
parts = {"model": model, "optimiser": optimiser, "schedule": schedule, "loader": loader}

run, step = fl.Checkpoints(url, keep_last=2, storage_options=options), 0
if state := run.load(output="torch"):
    for name, part in parts.items():
        part.load_state_dict(state[name])
    torch.set_rng_state(state["random"])
    step = run.loaded.step
print(step, flush=True)

while loader.epoch < 3:
    for batch in loader:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
        optimiser.step()
        schedule.step()
        step += 1
        if step % 4 == 0 or step == 30:
            run.save(
                step,
                {name: part.state_dict() for name, part in parts.items()} | {"random": torch.get_rng_state()},
            )
        if step == kill_at:
            os.kill(os.getpid(), 9)
