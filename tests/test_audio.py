"""Sound equals what soundfile, soxr, Transformers and Kaldi make of it."""

import io

import av
import numpy as np
import pytest
import soundfile
import soxr

import feedline as fl
from feedline import audio as A
from media import by_ffmpeg, decoded, of_files, read_sound, sound_file, tune
from support import write_folder, write_tar, write_zip

LOSSLESS = [
    ("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
]
LOSSLESS += [
    ("WAVEX", "PCM_24"),
    ("FLAC", "PCM_S8"),
    ("FLAC", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("AIFF", "PCM_16"),
]
ENCODERS = {
    "wav": lambda samples, rate: sound_file(samples, rate, "WAV"),
    "flac": sound_file,
    "mp3": lambda samples, rate: sound_file(samples, rate, "MP3"),
    "bare.mp3": lambda samples, rate: by_ffmpeg(samples, rate, "mp3", "mp3", write_xing="0"),
    "ogg": lambda samples, rate: sound_file(samples, rate, "OGG"),
    "m4a": lambda samples, rate: by_ffmpeg(samples, rate, "ipod", "aac"),
    "opus": lambda samples, rate: sound_file(samples, rate, "OGG", "OPUS"),
}


@pytest.mark.parametrize(("kind", "subtype"), LOSSLESS)
def test_lossless_sound_equals_soundfiles(kind, subtype):
    file = sound_file(tune(0.3, 22050, 2), 22050, kind, subtype)
    assert np.array_equal(decoded(file, rate=22050, mono=False), read_sound(file))
    assert np.allclose(decoded(file, rate=22050), read_sound(file).mean(0), atol=1e-7)


@pytest.mark.parametrize("name", ["mp3", "ogg", "m4a", "opus"])
def test_lossy_sound_has_its_length_and_alignment(name):
    original = tune(1.25, 48000, 2)
    ours = decoded(file := ENCODERS[name](original, 48000), rate=48000, mono=False)
    assert ours.shape == original.shape
    assert np.abs(ours - original).mean() < 0.02
    assert name == "m4a" or np.abs(ours - read_sound(file)).max() < 1e-3


def by_libopus(path):
    with av.open(path) as container:
        stream, decoder = container.streams.audio[0], av.CodecContext.create("libopus", "r")
        decoder.extradata, decoder.layout = stream.codec_context.extradata, stream.layout
        frames = [frame for packet in container.demux(stream) for frame in decoder.decode(packet)]
        return np.concatenate([frame.to_ndarray().reshape(frame.samples, -1) for frame in frames]).T / 32768


def test_other_peoples_files(public_data):
    for path in sorted((public_data / "audio").iterdir()):
        theirs, rate = read_sound(file := path.read_bytes()), soundfile.info(path).samplerate
        if path.suffix == ".opus":
            # libsndfile runs libopus at the source's rate, which gives other samples than its native 48 kHz.
            theirs, rate = by_libopus(path), 48000
        ours = decoded(file, rate=rate, mono=False)
        assert ours.shape == theirs.shape, path
        assert np.abs(ours - theirs).max() <= {".mp3": 1e-4, ".opus": 1e-4}.get(path.suffix, 0), path
    with av.open(path := public_data / "video" / "nasa_13013.mp4") as video:
        theirs = np.concatenate([frame.to_ndarray() for frame in video.decode(video.streams.audio[0])], 1)
    assert np.abs(decoded(path.read_bytes(), rate=8000, mono=False) - theirs).max() < 1e-4


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000, 16001])
def test_resampling_agrees_with_soxr(rate):
    samples = soxr.resample(tune(1, 6000)[0], 6000, rate)
    ours, theirs = decoded(sound_file(samples, rate, "WAV", "FLOAT")), soxr.resample(samples, rate, 16000)
    assert len(ours) == len(theirs)
    assert np.abs(ours - theirs)[100:-100].max() < 1e-4
    high = np.sin(2 * np.pi * 8300 * np.arange(rate) / rate)
    assert rate < 20000 or np.abs(decoded(sound_file(high, rate, "WAV", "FLOAT"))[200:-200]).max() < 1e-4


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("rate", [48000, 22050])
def test_a_crop_is_a_stretch_of_the_whole(name, rate):
    file = ENCODERS[name](tune(3, 48000), 48000)
    whole, starts = decoded(file, rate=rate), set()
    (batch,) = fl.Loader(of_files([file] * 6, fl.Audio("file", A.RandomCrop(0.2), rate=rate)), 6)
    for crop in batch[0]:
        heads = np.lib.stride_tricks.sliding_window_view(whole[: len(whole) - len(crop) + 24], 24)
        starts.add(start := np.square(heads - crop[:24]).sum(1).argmin())
        # AAC fills some bands with noise, which depends on where decoding began.
        assert np.abs(whole[start : start + rate // 5] - crop).max() < (0.05 if name == "m4a" else 1e-4)
    assert len(starts) == 6


def test_a_large_file_is_the_same_wherever_it_lies(tmp_path, upload, s3):
    files = [
        (f"{n}.{kind.lower()}", sound_file(tune(20, seed=n), kind=kind))
        for n, kind in enumerate(["WAV", "AIFF"])
    ]
    write_folder(tmp_path / "folder", files)
    write_tar(tmp_path / "a.tar", files)
    write_zip(tmp_path / "a.zip", files)
    fields = (fl.Audio(transforms=A.RandomCrop(1)),)
    found = [
        next(iter(fl.Loader(fl.Dataset(f"{place}/{name}", fields, storage_options=s3.options), 2)))[0]
        for place in (tmp_path, upload(tmp_path))
        for name in ("folder", "a.tar", "a.zip")
    ]
    assert all(np.array_equal(one, found[0]) for one in found)
    assert found[0][1].tobytes() in read_sound(files[1][1]).tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(("bands", "seconds"), [(80, 2.345), (128, 31), (80, 29.99)])
def test_whispers_features(bands, seconds):
    from transformers import WhisperFeatureExtractor

    file = sound_file(tune(seconds))
    theirs = WhisperFeatureExtractor(bands)(
        read_sound(file)[0], sampling_rate=16000, return_attention_mask=True
    )
    ours, length = of_files(
        [file], fl.Audio("file", [A.PadOrTrim(30), A.LogMel.whisper(bands)]), fl.Length(0)
    )[0]
    assert np.abs(ours - theirs["input_features"][0]).max() < 1e-3
    assert length == theirs["attention_mask"].sum()


@pytest.mark.slow
def test_a_log_mel_spectrogram():
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    file = sound_file(tune(1, 22050), 22050)
    filters = mel_filter_bank(513, 64, 30, 8000, 22050, "slaney", "slaney")
    theirs = spectrogram(
        read_sound(file)[0], window_function(1024), 1024, 256, power=2, mel_filters=filters, log_mel="log"
    )
    assert np.abs(decoded(file, A.LogMel(64, 1024, 256, 30, 8000), rate=22050) - theirs).max() < 1e-3


@pytest.mark.parametrize(("rate", "bands", "high"), [(16000, 80, 0), (8000, 23, -400), (22050, 40, 7000)])
def test_kaldis_filter_bank(rate, bands, high):
    import kaldi_native_fbank as kaldi

    options, file = kaldi.FbankOptions(), sound_file(tune(1, rate), rate)
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.mel_opts.num_bins, options.mel_opts.high_freq = bands, high
    (bank := kaldi.OnlineFbank(options)).accept_waveform(rate, (read_sound(file)[0] * 32768).tolist())
    theirs = np.stack([bank.get_frame(at) for at in range(bank.num_frames_ready)], 1)
    assert np.abs(decoded(file, A.Fbank(bands, high_freq=high), rate=rate) - theirs).max() < 1e-3


def test_random_transforms():
    def drawn(*transforms):
        data = of_files([file] * 40, fl.Audio("file", transforms), fl.Length(0))
        one, other = (next(iter(fl.Loader(data, 40, threads=threads))) for threads in (1, 3))
        assert np.array_equal(one[0], other[0])
        return one

    plain = read_sound(file := sound_file(tune(0.5)))[0]
    decibels = 20 * np.log10(drawn(A.Gain(-6, 3))[0].std(1) / plain.std())
    assert (-6 < decibels.min() < -5, 2 < decibels.max() < 3) == (True, True)
    sounds, lengths = drawn(A.Speed([0.8, 1, 1.25]))
    assert set(lengths) == {10000, 8000, 6400}
    assert np.abs(sounds[lengths.argmin(), :6400] - soxr.resample(plain, 20000, 16000)).mean() < 0.005
    clean, masked = decoded(file, A.LogMel()), drawn(A.LogMel(), A.SpecAugment(1, 9, 1, 5))[0]
    changed = masked != clean
    bands, frames = changed.all(2), changed.all(1)
    assert np.array_equal(changed, bands[:, :, None] | frames[:, None])
    assert (bands.sum(1).max(), frames.sum(1).max()) == (9, 5)
    assert np.allclose(masked[changed], clean.mean())


@pytest.mark.parametrize("function", [None, tuple])
def test_a_batch_is_padded_and_has_its_lengths(function):
    files = [sound_file(tune(seconds, channels=2)) for seconds in (0.1, 0.25)]
    data = of_files(files, fl.Audio("file", mono=False, pad=9), fl.Length(0))
    ((sounds, lengths),) = fl.Loader(data.map(function) if function else data, 2)
    assert (sounds.shape, lengths.tolist()) == ((2, 2, 4000), [1600, 4000])
    assert np.array_equal(sounds[0], np.pad(read_sound(files[0]), [(0, 0), (0, 2400)], constant_values=9))
    ((sounds, lengths),) = fl.Loader(of_files(files, fl.Audio("file", A.PadOrTrim(0.2)), fl.Length(0)), 2)
    assert (sounds.shape, lengths.tolist()) == ((2, 3200), [1600, 3200])


@pytest.mark.parametrize("name", ["wav", "flac", "mp3", "m4a"])
def test_a_cut_or_empty_file_is_an_error_or_is_skipped(name, tmp_path):
    file = ENCODERS[name](tune(), 16000)
    files = [file, file[: len(file) * 2 // 3], b"", b"junk" * 99, file[:30], file, file]
    data = fl.Dataset(
        write_tar(tmp_path / "a.tar", [(f"k{n}.{name}", one) for n, one in enumerate(files)]), (fl.Audio(),)
    )
    for bad in range(1, 5):
        with pytest.raises(fl.DataError, match=f"k{bad}.*Replace the file"):
            data[bad]
    with pytest.warns(fl.DataWarning, match="skipped"):
        ((sounds,),) = loader = fl.Loader(data, 7, on_error="skip")
    assert (sounds.shape, len(loader.skipped)) == ((7, 16000), 4)


@pytest.mark.parametrize("name", ENCODERS)
def test_damage_never_gives_anything_but_a_data_error(name):
    file, rng, refused = ENCODERS[name](tune(0.3), 16000), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(file, np.uint8).copy()
        damaged[rng.integers(rng.choice([100, len(file)]), size=4)] = rng.integers(256, size=4)
        try:
            assert decoded(damaged.tobytes(), A.PadOrTrim(0.3)).shape == (4800,)
        except fl.DataError:
            refused += 1
    assert refused or "mp3" in name


def test_limits_and_mistakes(monkeypatch):
    monkeypatch.setenv("FEEDLINE_MAX_SOUND_SAMPLES", "10000")
    for kind in ("WAV", "AIFF"):
        with pytest.raises(fl.DataError, match="FEEDLINE_MAX_SOUND_SAMPLES"):
            decoded(sound_file(tune(), kind=kind))
    assert decoded(sound_file(tune()), A.RandomCrop(0.5)).shape == (8000,)
    with pytest.raises(fl.DataError, match="too few for one frame"):
        decoded(sound_file(tune(0.01)), A.Fbank())
    for options, words in [
        ({"transforms": [A.LogMel(), A.Gain()]}, "come first"),
        ({"transforms": A.LogMel.whisper(), "rate": 8000}, "16000"),
        ({"transforms": A.Fbank(), "mono": False}, "needs mono"),
        ({"transforms": A.RandomCrop(0)}, "seconds must"),
        ({"transforms": io.BytesIO}, r"not from feedline\.audio"),
    ]:
        with pytest.raises(fl.ArgumentError, match=words):
            fl.Audio(**options)
    with pytest.raises(fl.ArgumentError, match="must name an Audio"):
        of_files([b""], fl.Bytes("file"), fl.Length(0))
