"""Trains a small language model with FSDP2 on CPU processes, and resumes from the run's latest checkpoint."""

import os
import signal
import sys

import numpy as np
import torch
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import init_device_mesh
from transformers import GPT2Config, GPT2LMHeadModel

import feedline as fl

#: Of four ranks, the last has no row of the tied embedding.
CONFIG = GPT2Config(
    vocab_size=9,
    n_positions=8,
    n_embd=12,
    n_layer=2,
    n_head=2,
    resid_pdrop=0,
    embd_pdrop=0,
    attn_pdrop=0,
    bos_token_id=0,
    eos_token_id=0,
)


def train(url, steps, preempted_at=None, is_sharded=True):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(CONFIG)
    if is_sharded:
        mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
        for part in (*model.transformer.h, model):
            fully_shard(part, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, eps=1e-4)
    rows = fl.Dataset.from_arrays({"ids": np.random.default_rng(0).integers(0, 9, (40, 8))})
    loader = fl.Loader(rows, global_batch_size=8, shuffle=True, output="torch")

    def state():
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "loader": loader.state_dict()}

    with fl.Checkpoints(url, keep_last=1) as run:
        if saved := run.load(like=state()):
            set_state_dict(
                model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
            )
            loader.load_state_dict(saved["loader"])
        for step, batch in zip(
            range(run.loaded.step + 1 if saved else 1, steps + 1), loader.cycle(), strict=False
        ):
            model(batch["ids"], labels=batch["ids"]).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step == preempted_at and loader.rank == 2:
                os.kill(os.getpid(), signal.SIGTERM)
            run.exit_if_preempted(step, state)
        run.save(steps, state())


if __name__ == "__main__":
    meeting, rank, world, url, *numbers = sys.argv[1:]
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=int(rank), world_size=int(world))
    train(url, *map(int, numbers))
    torch.distributed.destroy_process_group()
