"""Fine-tunes a chat model with Transformers' Trainer. It learns the assistant's turns only."""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import feedline as fl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "source", help='a table whose column "messages" has lists of {"role": ..., "content": ...}'
)
parser.add_argument("output", help="a folder for the model")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--budget", type=int, default=4096, help="the tokens in each rank's batch")
parser.add_argument("--pack", action="store_true", help="pack whole chats into rows, instead of padding them")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--workers", type=int, default=0, help="the processes that apply the chat template")
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.model)


def ids_of(messages: list[dict[str, str]], **options: bool) -> list[int]:
    return tokenizer.apply_chat_template(messages, return_dict=True, **options)["input_ids"]


def labelled(sample: dict) -> dict[str, list[int]]:
    messages = sample["messages"]
    ids = ids_of(messages)
    labels = [-100] * len(ids)
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            # A turn starts where the prompt for it ends.
            start, end = (
                len(ids_of(messages[:at], add_generation_prompt=True)),
                len(ids_of(messages[: at + 1])),
            )
            labels[start:end] = ids[start:end]
    return {"input_ids": ids, "labels": labels}


chats = fl.Dataset(args.source, {"messages": fl.Json("messages")}).map(labelled)
chats = chats.tokenized(workers=args.workers, pad=tokenizer.pad_token_id)
if args.pack:
    loader = fl.Loader(chats.pack(args.budget, "fit"), 1, shuffle=True)
else:
    loader = fl.Loader(chats, shuffle=True, buckets=fl.LengthBuckets(budget=args.budget))

settings = TrainingArguments(args.output, num_train_epochs=args.epochs, save_strategy="no", report_to="none")
model = AutoModelForCausalLM.from_pretrained(args.model)
trainer = Trainer(model, settings, train_dataset=loader, processing_class=tokenizer)
result = trainer.train()
trainer.save_model()
print(f"{len(chats)} chats in {result.global_step} steps: loss {result.training_loss:.3f}")
