"""Measures sound on its way to features, crops of long files, and clips of video."""

import io
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from common import MEAN, RECIPE, STD, Bench, compare, take_turns
from contenders.workers import WORKERS
from feedline import audio as A

SOUNDS, CLIPS, BATCH, RATE, FRAMES, STRIDE = 1024, 384, 16, 16000, 16, 4


def source(bench: Bench, name: str) -> Path:
    return (bench.options.media or sys.exit("give --media a folder with audio/ and video/")) / name


def copies(folder: Path, content: bytes, count: int, ending: str) -> list[Path]:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.{ending}").write_bytes(content)
    return sorted(folder.iterdir())


def timed(loader: Any) -> float:
    """Samples a second, from the first request for a batch."""
    began = time.perf_counter()
    return sum(len(batch[0]) for batch in loader) / (time.perf_counter() - began)


def ours(paths: list[Path], field: Any, batch_size: int = BATCH) -> float:
    import torch  # noqa: F401

    data = fl.Dataset.from_files(paths, fields=(field,))
    return timed(fl.Loader(data, batch_size, shuffle=True, threads=2, output="torch"))


class Files:
    def __init__(self, paths: list[Path], read: Any) -> None:
        self.paths, self.read = paths, read

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any]:
        return (self.read(self.paths[index]),)


def in_dataloader(paths: list[Path], read: Any, batch_size: int = BATCH) -> float:
    import torch

    return timed(torch.utils.data.DataLoader(Files(paths, read), batch_size, shuffle=True, **WORKERS))


def their_features(paths: list[Path], is_padded: bool) -> float:
    """All the files are equally long, so even unpadded rows can be stacked."""
    import soundfile
    import soxr
    import torch
    from transformers import WhisperFeatureExtractor

    extractor, window = WhisperFeatureExtractor(), torch.hann_window(400)
    filters = torch.from_numpy(extractor.mel_filters.T).float()

    def read(path: Path) -> Any:
        samples, rate = soundfile.read(path, dtype="float32")
        samples = samples if rate == RATE else soxr.resample(samples, rate, RATE)
        if is_padded:
            return extractor(samples, sampling_rate=RATE)["input_features"][0]
        spectrum = torch.stft(torch.from_numpy(samples), 400, 160, window=window, return_complex=True)
        return (filters @ (spectrum.real.square() + spectrum.imag.square())).clamp(min=1e-10).log()

    return in_dataloader(paths, read)


def rate_of(measure: Any, *arguments: Any) -> float:
    return measure(*arguments)


def sound(bench: Bench) -> None:
    whisper, unpadded = (
        fl.Audio(None, steps) for steps in ([A.PadOrTrim(30), A.LogMel.whisper()], A.LogMel())
    )
    for name in ("2412-153948-0000.flac", "common_voice_en_651325.mp3"):
        kind = name.split(".")[1]
        paths = copies(bench.folder / kind, source(bench, f"audio/{name}").read_bytes(), SOUNDS, kind)
        entries = {
            f"{kind} to Whisper": (ours, paths, whisper),
            "WhisperFeatureExtractor": (their_features, paths, True),
            f"{kind} to log-mel": (ours, paths, unpadded),
            "torch.stft": (their_features, paths, False),
        }
        rates = take_turns(bench, rate_of, entries, "files/s")
        compare(rates, f"{kind} to Whisper", "WhisperFeatureExtractor", 3)
        compare(rates, f"{kind} to log-mel", "torch.stft", 1.5)


def crops(bench: Bench) -> None:
    import soundfile

    speech, field = (
        soundfile.read(source(bench, "audio/2412-153948-0000.flac"))[0],
        fl.Audio(None, A.RandomCrop(5)),
    )
    for kind in ("wav", "flac", "mp3"):
        entries = {}
        for seconds in (600, 5):
            soundfile.write(file := io.BytesIO(), np.resize(speech, seconds * RATE), RATE, format=kind)
            paths = copies(bench.folder / f"{kind}{seconds}", file.getvalue(), 16, kind)
            entries[f"{seconds} s of {kind}"] = (ours, paths * 128, field)
        compare(take_turns(bench, rate_of, entries, "crops/s"), *entries, 0.5)


def their_clips(paths: list[Path], library: str) -> float:
    import av
    import torch
    from torchvision.transforms import v2

    steps = v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)
    recipe, span = v2.Compose([*steps, v2.Normalize(MEAN, STD, inplace=True)]), (FRAMES - 1) * STRIDE + 1

    def by_pyav(path: Path) -> Any:
        with av.open(path) as container:
            stream, frames = container.streams.best("video"), []
            stream.codec_context.thread_count, ticks = 1, stream.average_rate * stream.time_base
            start = int(torch.randint(stream.frames - span + 1, ()))
            container.seek(int(start / ticks), stream=stream)
            for frame in container.decode(stream):
                if round(frame.pts * ticks) == start + len(frames) * STRIDE:
                    frames.append(frame.to_ndarray(format="rgb24", threads=1))
                    if len(frames) == FRAMES:
                        break
        return recipe(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2))

    def by_torchcodec(path: Path) -> Any:
        decoder = VideoDecoder(path)
        start = int(torch.randint(len(decoder) - span + 1, ()))
        return recipe(decoder[start : start + span : STRIDE])

    if library == "torchcodec":
        from torchcodec.decoders import VideoDecoder
    return in_dataloader(paths, by_pyav if library == "PyAV" else by_torchcodec, 4)


def video(bench: Bench) -> None:
    paths = copies(bench.folder / "clips", source(bench, "video/nasa_13013.mp4").read_bytes(), CLIPS, "mp4")
    peers = {"PyAV": (their_clips, paths, "PyAV")}
    try:
        from torchcodec.decoders import VideoDecoder

        VideoDecoder(paths[0])
        peers["torchcodec"] = (their_clips, paths, "torchcodec")
    except (ImportError, OSError, RuntimeError):
        print("torchcodec is left out, since it finds no FFmpeg")
    entries = {"feedline": (ours, paths, fl.Video(None, RECIPE, frames=FRAMES, stride=STRIDE), 4), **peers}
    compare(take_turns(bench, rate_of, entries, "clips/s"), "feedline", list(peers), 1.3)
