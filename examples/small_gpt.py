"""Trains a small GPT on packed text. Start it again after a kill, on any number of ranks, and it goes on.

torchrun --nproc-per-node 2 small_gpt.py shakespeare.txt s3://bucket/run --format paragraphs
"""

import argparse
import os

import torch
import torch.distributed as dist
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import feedline as fl

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("source", help="text files, or any table with a column `text`")
parser.add_argument("output", help="a folder for the checkpoints")
parser.add_argument("--format", help='"lines" or "paragraphs", if a text file has many documents')
parser.add_argument("--tokenizer", default="openai-community/gpt2")
parser.add_argument("--length", type=int, default=256)
parser.add_argument("--width", type=int, default=256)
parser.add_argument("--global-batch-size", type=int, default=24)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--save-every", type=int, default=100)
args = parser.parse_args()

device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
if is_distributed := "RANK" in os.environ:
    dist.init_process_group("gloo" if device == "cpu" else "nccl")

tokenizer = AutoTokenizer.from_pretrained(args.tokenizer)
text = fl.Dataset(args.source, {"input_ids": fl.Tokens("text", tokenizer, eos=True)}, format=args.format)
loader = fl.Loader(
    text.pack(args.length),
    global_batch_size=args.global_batch_size,
    shuffle=True,
    last_batch="drop",
    output="torch",
    device=device,
)

torch.manual_seed(0)
# Without a cache, Transformers keeps the documents of a row apart by their `position_ids`.
config = LlamaConfig(
    vocab_size=len(tokenizer),
    hidden_size=args.width,
    intermediate_size=3 * args.width,
    num_hidden_layers=4,
    num_attention_heads=4,
    use_cache=False,
)
model = LlamaForCausalLM(config).to(device)
optimizer, done = torch.optim.AdamW(model.parameters(), 1e-3), 0
checkpoints = fl.Checkpoints(args.output, keep_last=2)
if saved := checkpoints.load(output="torch"):
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    loader.load_state_dict(saved["loader"])
    done = saved["step"]
shared = torch.nn.parallel.DistributedDataParallel(model) if is_distributed else model

with checkpoints:
    for step, batch in zip(range(done + 1, args.steps + 1), loader.cycle(), strict=False):
        # The loss is the mean over the tokens of all ranks, so that their number makes no difference.
        tokens = (batch["labels"] != -100).sum()
        if is_distributed:
            dist.all_reduce(tokens)
        loss = shared(**batch, num_items_in_batch=tokens).loss
        optimizer.zero_grad()
        (loss * loader.world_size).backward()
        optimizer.step()
        if is_distributed:
            dist.all_reduce(loss := loss.detach())
        if loader.rank == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
        if step % args.save_every == 0 or step == args.steps:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            checkpoints.save(step, state | {"loader": loader.state_dict()})
if is_distributed:
    dist.destroy_process_group()
