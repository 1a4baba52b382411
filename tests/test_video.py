"""A clip has the frames that decoding from the start gives."""

import io
import socket

import av
import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from media import all_frames, of_files, video_file
from support import finish, python, write_folder, write_tar

KINDS = [
    ("mp4", "libx264"),
    ("mp4", "libx265"),
    ("webm", "libvpx-vp9"),
    ("matroska", "libx264"),
    ("avi", "libx264"),
    ("mpegts", "mpeg2video"),
    ("h264", "libx264"),
]


def clips(file, count=1, transforms=(), **options):
    ((batch,),) = fl.Loader(
        of_files([file] * count, fl.Video("file", transforms, layout="HWC", **options)), count
    )
    return batch


def numbers(clip, frames):
    places = {frame.tobytes(): at for at, frame in enumerate(frames)}
    return [places[frame.tobytes()] for frame in clip]


@pytest.mark.parametrize(("container", "codec"), KINDS)
def test_random_centred_and_spread_clips(container, codec):
    frames = all_frames(file := video_file(60, container, codec))
    drawn = [numbers(clip, frames) for clip in clips(file, 30, frames=4, stride=3)]
    assert all(one == list(range(one[0], one[0] + 12, 3)) for one in drawn)
    assert len({one[0] for one in drawn}) > 15
    assert numbers(clips(file, frames=4, stride=3, clip="center")[0], frames) == [25, 28, 31, 34]
    assert numbers(clips(file, frames=3, clip="spread")[0], frames) == [10, 30, 50]
    assert numbers(clips(file, frames=60)[0], frames) == list(range(60))


def test_other_peoples_files(public_data):
    for path in sorted((public_data / "video").glob("*.m*")):
        with av.open(path) as video:
            frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video.streams.best("video"))]
        for clip in ("random", "spread"):
            field = fl.Video(frames=4, stride=2, clip=clip, layout="HWC")
            ((batch,),) = fl.Loader(fl.Dataset.from_files([path] * 3, fields=(field,)), 3)
            assert all(sorted(found := numbers(one, frames)) == found for one in batch)


def test_all_frames_of_a_clip_get_one_crop_and_flip():
    frames = all_frames(file := video_file(3))
    recipe = [T.RandomCrop(40), T.RandomHorizontalFlip()]
    windows = {
        frames[:, top : top + 40, left : left + 40][:, :, ::step].tobytes(): (top, left, step)
        for top, left in np.ndindex(9, 25)
        for step in (1, -1)
    }
    draws = {windows[clip.tobytes()] for clip in clips(file, 20, recipe, frames=3)}
    assert (len(draws) > 15, {step for *_, step in draws}) == (True, {1, -1})
    (clip,) = of_files([file], fl.Video("file", [T.Resize(24), T.ToTensor()], frames=2))[0]
    assert (clip.shape, clip.dtype) == ((2, 3, 24, 32), np.float32)


def test_a_variable_rate_a_rotation_and_a_short_video():
    frames = all_frames(file := video_file(5, times=[0, 1, 2, 10, 11]))
    assert numbers(clips(file, frames=5)[0], frames) == [0, 1, 2, 3, 4]
    assert numbers(clips(file, frames=6, fps=12.5)[0], frames) == [0, 2, 2, 2, 2, 3]
    assert numbers(clips(file, frames=4, stride=3)[0], frames) == [0, 3, 4, 4]
    for degrees in (90, 180, -90):
        upright = np.rot90(all_frames(file := video_file(2, rotation=degrees)), degrees // 90, (1, 2))
        assert np.array_equal(clips(file, frames=2)[0], upright)


def index_first(file, path):
    with av.open(io.BytesIO(file)) as source, av.open(path, "w", options={"movflags": "faststart"}) as out:
        stream = out.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            out.mux(packet)
    return path.read_bytes()


def test_a_cut_or_empty_video_is_an_error_or_is_skipped(tmp_path, monkeypatch):
    whole = [file := video_file(), index_first(file, tmp_path / "a.mp4"), video_file(60, "matroska")]
    files = [*(one[: len(one) // 2] for one in whole), b"", b"junk", *whole]
    path = write_tar(tmp_path / "a.tar", [(f"k{n}.mp4", one) for n, one in enumerate(files)])
    data = fl.Dataset(path, (fl.Video(frames=2),))
    for bad in range(5):
        with pytest.raises(fl.DataError, match=f"k{bad}.*Replace the file"):
            data[bad]
    with pytest.warns(fl.DataWarning, match="skipped"):
        assert [len(batch) for (batch,) in fl.Loader(data.select([0, 4, 5, 6, 7]), 5, on_error="skip")] == [5]
    monkeypatch.setenv("FEEDLINE_MAX_PIXELS", "5000")
    with pytest.raises(fl.DataError, match="2 frames of 64x48 are over the limit"):
        fl.Dataset(path, (fl.Video(frames=2),))[5]


def test_a_playlist_opens_nothing(tmp_path):
    write_folder(tmp_path, [("real.ts", video_file(9, "mpegts"))])
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in (f"http://127.0.0.1:{server.getsockname()[1]}/a.ts", tmp_path / "real.ts"):
            for text in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                with pytest.raises(fl.DataError):
                    clips(text.encode())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_without_pyav_the_error_says_what_to_install(tmp_path):
    write_folder(tmp_path, [("av.py", b"raise ImportError"), ("a.mp4", video_file(2))])
    code = "fl.Dataset.from_files([sys.argv[1]], fields=(fl.Video(),))[0]"
    process = python(code, tmp_path / "a.mp4", cwd=tmp_path)
    assert "pip install av" in finish(process, 1)[1]
