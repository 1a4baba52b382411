"""Datasets and loaders in a `DataLoader`, and on a GPU."""

import io
import json
import os

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import feedline as fl
from feedline import transforms as T
from feedline.integrations import _cuda
from support import finish, labels, numbers, python, rows, training_fields

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def with_pid(sample):
    return sample | {"pid": os.getpid()}


def seen(batches):
    return [rows({name: np.asarray(column) for name, column in batch.items()}) for batch in batches]


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}, {"num_workers": 9}],
    ids=str,
)
@pytest.mark.slow
def test_a_loader_in_a_dataloader_keeps_its_order_and_its_epochs(shards, mapped, options):
    data = fl.Dataset(shards, training_fields())
    plain, inner = (fl.Loader(data.map(with_pid) if mapped else data, 16, shuffle=True) for _ in range(2))
    outer = DataLoader(inner, None, **options)
    for _ in range(2):
        batches = list(outer)
        assert seen(batches) == seen(plain)
    if mapped:
        assert len({int(batch["pid"][0]) for batch in batches}) == min(options.get("num_workers", 1), 7)
    assert (inner.epoch, len(outer)) == (2, 7)
    plain.set_epoch(0), inner.set_epoch(0)
    assert seen(outer) == seen(plain)
    assert seen(inner) == seen(plain)
    assert seen(outer) == seen(plain)


def test_workers_go_on_from_a_loaded_state_and_a_peek_changes_nothing(shards):
    data = fl.Dataset(shards, training_fields()).map(with_pid)
    expected = seen(fl.Loader(data, 4, shuffle=True))
    loader = fl.Loader(data, 4, shuffle=True)
    loader.load_state_dict(loader.state_dict(step=6))
    outer = DataLoader(loader, None, num_workers=2)
    assert seen([next(iter(outer))]) == expected[6:7]
    assert seen(outer) == expected[6:]
    assert len(seen(outer)) == 25


def test_workers_that_take_turns_read_blocks_from_a_bucket(bulky, s3):
    data = fl.Dataset(bulky, (fl.Field("bin", bytes),), storage_options=s3.options)
    plain, inner = (fl.Loader(data, 8, shuffle=True, block_size=20) for _ in range(2))
    assert numbers(DataLoader(inner, None, num_workers=3)) == numbers(plain)


def test_spawned_workers_know_the_rank_even_if_torch_came_last(shards, tmp_path):
    code = """
        loader = fl.Loader(fl.Dataset(sys.argv[1], support.training_fields()), 10, shuffle=True)
        import torch
        torch.distributed.init_process_group("gloo", sys.argv[2], rank=int(sys.argv[3]), world_size=2)
        outer = torch.utils.data.DataLoader(loader, None, num_workers=1, multiprocessing_context="spawn")
        print([support.labels(outer), loader.epoch])
    """
    jobs = [python(code, shards, f"file://{tmp_path}/meeting", rank) for rank in range(2)]
    (first, epoch), (second, _) = (json.loads(finish(job)[0]) for job in jobs)
    assert (sorted(first + second), epoch) == (list(range(100)), 1)


def test_a_loader_that_a_worker_makes_is_its_own(shards):
    class Halves(torch.utils.data.IterableDataset):
        def __iter__(self):
            rank = torch.utils.data.get_worker_info().id
            return iter(fl.Loader(fl.Dataset(shards, training_fields()), 10, rank=rank, world_size=2))

    assert sorted(labels(DataLoader(Halves(), None, num_workers=2))) == list(range(100))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_map_style_dataset_is_augmented_anew_by_torchs_seed(shards, workers):
    outer = DataLoader(fl.Dataset(shards, training_fields()), 50, num_workers=workers)
    torch.manual_seed(1)
    first, second = list(outer), list(outer)
    torch.manual_seed(1)
    assert seen(outer) == seen(first) != seen(second)
    assert labels(first) == labels(second) == list(range(100))


NORMALIZE = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
TONED = [
    [NORMALIZE],
    [T.ToTensor()],
    [T.ToDtype("float32")],
    [NORMALIZE, T.ToDtype("float16")],
    [T.ToDtype("float16", True)],
    [T.Grayscale(), T.Normalize(0.3, 0.7), T.Pad(1)],
]


@pytest.mark.filterwarnings("ignore:Pad comes after")
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("transforms", TONED, ids=str)
def test_uint8_that_torch_normalises_has_the_engines_very_bits(shards, transforms, layout):
    data = fl.Dataset(
        shards, (fl.Int("cls"), fl.Image("jpg", [T.RandomResizedCrop(9), *transforms], layout=layout))
    )
    engine, tonings = data._engine.untoned()
    nothing, toning = json.loads(tonings)
    (_, levels), (_, expected) = (
        next(iter(fl.Loader(one, 100, output="torch")))
        for one in (fl.Dataset._of(engine, data._schemas), data)
    )
    assert (nothing, levels.dtype) == (None, torch.uint8)
    assert _cuda.toner(toning, torch.device("cpu"))(levels).numpy().tobytes() == expected.numpy().tobytes()


def test_what_is_no_function_of_levels_is_normalised_by_the_engine(shards):
    def of(*transforms):
        return fl.Dataset(shards, (fl.Image("jpg", transforms),))

    mixed = fl.mix([of(NORMALIZE), of(T.ToTensor())], [1, 1])
    for data in (of(), of(NORMALIZE, T.RandomApply([T.RandomErasing()])), mixed):
        assert data._engine.untoned()[1] == "[null]"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_batches_on_a_gpu_are_those_on_the_cpu(shards):
    data = fl.Dataset(shards, training_fields(64))
    on_gpu = list(fl.Loader(data, 8, shuffle=True, output="torch", device="cuda"))
    assert on_gpu[0]["image"].is_cuda
    back = [{name: one if name == "key" else one.cpu() for name, one in batch.items()} for batch in on_gpu]
    assert seen(back) == seen(fl.Loader(data, 8, shuffle=True))


def test_predictions_are_marked_on_a_preview(shards):
    data = fl.Dataset(shards, training_fields()).select([3, 4])

    def marks(predictions):
        colours = {
            colour
            for _, colour in Image.open(io.BytesIO(data.preview(predictions=predictions))).getcolors(1 << 24)
        }
        return (96, 224, 96) in colours, (255, 96, 96) in colours

    assert [marks(one) for one in (None, torch.tensor([3, 4]), np.array([3, 0]), [0, 0])] == [
        (False, False),
        (True, False),
        (True, True),
        (False, True),
    ]
    with pytest.raises(fl.ArgumentError, match="1 predictions for 2 samples"):
        marks([3])
