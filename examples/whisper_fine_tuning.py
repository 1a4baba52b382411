"""Fine-tunes Whisper on sounds and their transcripts: LibriSpeech, Common Voice, NeMo or a table."""

import argparse
import itertools

import torch
from transformers import AutoTokenizer, WhisperForConditionalGeneration

import feedline as fl
from feedline import audio as A

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source")
parser.add_argument("output", help="a folder for the model")
parser.add_argument("--text", default="txt", help='the member with the words, such as "sentence"')
parser.add_argument("--model", default="openai/whisper-tiny")
parser.add_argument("--language", default="english")
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--steps", type=int, default=1000)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(args.model, language=args.language, task="transcribe")
model = WhisperForConditionalGeneration.from_pretrained(args.model).to(device).train()
recipe = [
    A.Gain(),
    A.PadOrTrim(30),
    A.LogMel.whisper(model.config.num_mel_bins),
    A.SpecAugment(time_width=20),
]
fields = {"input_features": fl.Audio(None, recipe), "labels": fl.Tokens(args.text, tokenizer)}
loader = fl.Loader(
    fl.Dataset(args.source, fields), args.batch_size, shuffle=True, output="torch", device=device
)

optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
for step, batch in enumerate(itertools.islice(loader.cycle(), args.steps), 1):
    # The model puts the start token before the labels by itself.
    loss = model(batch["input_features"], labels=batch["labels"][:, 1:]).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")
model.save_pretrained(args.output)
