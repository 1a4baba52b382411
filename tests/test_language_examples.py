"""The examples that train language models, with tiny ones."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, Trainer, TrainingArguments

import feedline as fl
from s3_server import free_port
from support import PUBLIC_DATA, example, finish, start
from texts import END, documents, sentences, trained, write_jsonl

pytestmark = pytest.mark.slow
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}" + END + "{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


def tiny_model():
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=300, **sizes))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    special = {"eos_token": END, "pad_token": END, "chat_template": TEMPLATE}
    PreTrainedTokenizerFast(tokenizer_object=trained(), **special).save_pretrained(folder)
    tiny_model().save_pretrained(folder)
    return folder


def losses(out):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+): loss (\S+)", out)}


def test_a_gpt_that_is_killed_goes_on_with_other_ranks(model, tmp_path):
    if not (source := PUBLIC_DATA / "text" / "shakespeare.txt").exists():
        (source := tmp_path / "generated.txt").write_text("\n\n".join(sentences(300)))
    script = Path(__file__).parents[1] / "examples" / "small_gpt.py"
    flags = ["--format", "paragraphs", "--tokenizer", model, "--length", 32, "--width", 16, "--steps", 60]

    def job(output, world_size):
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(world_size)}
        command = sys.executable, script, source, tmp_path / output, *flags, "--save-every", 5
        return [
            start(*command, env=group | {"RANK": str(rank), "OMP_NUM_THREADS": "1"})
            for rank in range(world_size)
        ]

    wanted, killed = losses(finish(job("whole", 1)[0])[0]), job("cut", 3)
    assert any(line.startswith("step 17:") for line in killed[0].stdout)
    for process in killed:
        os.kill(process.pid, signal.SIGKILL)
        process.communicate()
    resumed, _ = (losses(finish(process)[0]) for process in job("cut", 2))
    assert 5 < min(resumed) < 60 == max(resumed)
    assert resumed == pytest.approx({step: wanted[step] for step in resumed}, abs=2e-3)
    assert wanted[60] < wanted[1] - 0.3


@pytest.mark.parametrize("flags", [["--workers", 2], ["--pack"]])
def test_chat_fine_tuning(model, tmp_path, flags):
    turns = [
        {"role": ["user", "assistant"][n % 2], "content": text}
        for n, text in enumerate(sentences(120, longest=9))
    ]
    source = write_jsonl(
        tmp_path / "chats.jsonl", [{"messages": turns[at : at + 4]} for at in range(0, 120, 4)]
    )
    out = example("chat_fine_tuning.py", source, tmp_path / "out", "--model", model, "--budget", 512, *flags)
    assert re.search(r"30 chats in \d+ steps: loss 5\.\d+", out)
    assert (tmp_path / "out" / "model.safetensors").exists()


@pytest.mark.parametrize("flatten", [False, True])
def test_the_trainer_gives_packed_rows_to_the_model_as_they_are(model, tmp_path, flatten):
    data = fl.Dataset.from_arrays(
        {"input_ids": documents(12)}, {"input_ids": fl.Tokens(), "valid": fl.Valid()}
    )
    loader, net, seen = fl.Loader(data.pack(64, "fit", flatten=flatten), 2), tiny_model(), []
    net.register_forward_pre_hook(lambda _, __, given: seen.append(given), with_kwargs=True)
    settings = TrainingArguments(
        tmp_path, num_train_epochs=1, save_strategy="no", report_to="none", use_cpu=True
    )
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    Trainer(net, settings, train_dataset=loader, processing_class=tokenizer).train()
    assert not net.config.use_cache
    for given, batch in zip(seen, fl.Loader(loader.dataset, 2, output="torch"), strict=True):
        del given["num_items_in_batch"], batch["valid"]
        torch.testing.assert_close(given, batch)
