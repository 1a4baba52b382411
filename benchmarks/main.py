"""feedline's benchmarks. Run them with `python3 scripts/dev.py bench`, which installs the peers."""

import argparse
import os
import tempfile
from pathlib import Path

import accuracy
import arrays
import billion
import checkpoints
import deit
import detection
import fine_tuning
import functions
import growth
import image_formats
import latency
import learning
import media
import memory
import metadata
import mindrecord
import mixing
import overhead
import records
import remote
import s3_server
import scale
import sharded
import sources
import speed
import table_fetching
import tables
import tokens
import training
import transfer
import views
from common import Bench

BENCHMARKS = {
    "speed": speed.run,
    "recipes": speed.recipes,
    "large": speed.large,
    "deit": deit.run,
    "views": views.run,
    "detection": detection.run,
    "functions": functions.run,
    "fine-tuning": fine_tuning.run,
    "tokens": tokens.speed,
    "padding": tokens.padding,
    "corpus": tokens.scale,
    "sound": media.sound,
    "crops": media.crops,
    "video": media.video,
    "mindrecord": mindrecord.run,
    "parquet": tables.photos,
    "text-rows": tables.text,
    "row-groups": table_fetching.run,
    "sorted-tables": mixing.tables,
    "codecs": image_formats.run,
    "overhead": overhead.run,
    "sources": sources.run,
    "records": records.run,
    "few-records": records.few,
    "arrays": arrays.run,
    "lists": metadata.lists,
    "columns": metadata.columns,
    "balanced": metadata.balanced,
    "remote": remote.run,
    "indexing": records.indexing,
    "growth": growth.run,
    "transfer": transfer.run,
    "latency": latency.run,
    "checkpoints": checkpoints.run,
    "sharded": sharded.run,
    "billion": billion.run,
    "accuracy": accuracy.run,
    "memory": memory.run,
    "mixing": mixing.run,
    "learning": learning.run,
    "training": training.run,
    "scale": scale.run,
    "order": scale.order_alone,
}
NEED_PHOTOS = {
    "speed",
    "recipes",
    "large",
    "deit",
    "views",
    "fine-tuning",
    "mindrecord",
    "parquet",
    "row-groups",
    "codecs",
    "overhead",
    "latency",
    "remote",
    "sources",
    "indexing",
    "balanced",
    "accuracy",
    "memory",
    "mixing",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/dev.py bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} or all (default: speed)"
    )
    parser.add_argument("--photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--text", type=Path, help="a folder with shakespeare.txt and gsm8k-test.jsonl")
    parser.add_argument("--media", type=Path, help="a folder with the files that benchmarks/media.py names")
    parser.add_argument("--coco", type=Path, help="a folder with some of COCO's annotations/ and val2017/")
    parser.add_argument(
        "--fashion-mnist", type=Path, help="a folder with its four IDX files (default: fetch them)"
    )
    parser.add_argument(
        "--rounds", type=int, default=7, help="turns for each contender (default: %(default)s)"
    )
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speeds in")
    options = parser.parse_args()
    names = list(BENCHMARKS) if "all" in options.names else options.names or ["speed"]
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {unknown.pop()!r}; a folder goes after --photos")
    found = options.photos.rglob("*") if options.photos else []
    photos = sorted(path for path in found if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos and NEED_PHOTOS.intersection(names):
        parser.error("give a folder of JPEG photos with --photos")

    s3_server.isolate()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in names:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, s3_server.serve(Path(folder)) as server:
            os.environ["FEEDLINE_CACHE"] = f"{folder}/cache"
            BENCHMARKS[name](Bench(Path(folder), server, photos, options))


if __name__ == "__main__":
    main()
