"""Measures the accuracy that `feedline train` reaches on a zip of Fashion-MNIST under obs://."""

import io
import json
import os
import subprocess
import sys
import time
import zipfile

import PIL.Image

import feedline as fl
import learning
from common import Bench, frameworks_python, report

FLAGS = ["--model", "mnist", "--epochs", "3", "--lr", "0.003", "--json"]


def upload(bench: Bench) -> None:
    images, labels = learning.read(learning.find_files(bench), "train")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, image in enumerate(images):
            with archive.open(f"images/{number:05d}.png", "w") as file:
                PIL.Image.fromarray(image).save(file, "PNG")
        archive.writestr(
            "dataset.txt", "".join(f"images/{at:05d}.png {label}\n" for at, label in enumerate(labels))
        )
    with fl.open("s3://data/fashion.zip", "wb", bench.server.options) as file:
        file.write(content.getvalue())


def run(bench: Bench) -> None:
    upload(bench)
    endpoint, key, secret = bench.server.options.values()
    obs = {"OBS_ENDPOINT": endpoint, "OBS_ACCESS_KEY_ID": key, "OBS_SECRET_ACCESS_KEY": secret}
    for framework, python in (("torch", sys.executable), ("mindspore", frameworks_python())):
        urls = ["--data_url", "obs://data/fashion.zip", "--train_url", f"obs://data/{framework}"]
        command = [python, "-m", "feedline", "train", "--framework", framework, *urls, *FLAGS]
        began = time.monotonic()
        last = json.loads(subprocess.check_output(command, env=os.environ | obs))["epochs"][-1]
        value = (
            f"{last['val_accuracy']:.1%} of {last['val_samples']:,} after {time.monotonic() - began:.0f} s"
        )
        report(f"{framework}, validation accuracy", value, "88%", last["val_accuracy"] >= 0.88)
