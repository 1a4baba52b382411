//! The fuzz targets. `scripts/dev.py fuzz` runs libFuzzer on them, and the test here damages their seeds at random.

mod seeds;

use feedline_audio::{MediaFile, edited_span};
use feedline_formats::probes;
use feedline_image::{EntryPoints, Input, Pipeline, Scratch, Transform};

pub struct Target {
    pub name: &'static str,
    /// Parses an input and returns whether it was accepted. A panic is a failure.
    pub run: fn(&[u8]) -> bool,
    /// Makes the valid inputs that fuzzing starts from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 18] = [
    Target { name: "tar", run: tar, seeds: seeds::tars },
    Target { name: "index", run: probes::index, seeds: seeds::indexes },
    Target { name: "list", run: probes::list, seeds: seeds::lists },
    Target { name: "csv", run: probes::csv, seeds: seeds::tables },
    Target { name: "jsonl", run: probes::json_lines, seeds: seeds::json_lines },
    Target { name: "idx", run: probes::idx, seeds: seeds::idx },
    Target { name: "pickle", run: probes::pickle, seeds: seeds::pickles },
    Target { name: "npy", run: probes::npy, seeds: seeds::npy },
    Target { name: "mindrecord", run: probes::mindrecord, seeds: seeds::mindrecords },
    Target { name: "tfrecord", run: probes::tfrecord, seeds: seeds::tfrecords },
    Target { name: "mds", run: probes::mds, seeds: seeds::mds_shards },
    Target { name: "objects", run: probes::objects, seeds: seeds::annotations },
    Target { name: "megatron", run: probes::megatron, seeds: seeds::megatron_indexes },
    Target {
        name: "mp4",
        run: |bytes| edited_span(MediaFile::Bytes(bytes)).is_some(),
        seeds: seeds::edit_lists,
    },
    Target { name: "braces", run: braces, seeds: seeds::braces },
    Target { name: "jpeg", run: jpeg, seeds: seeds::jpegs },
    Target { name: "profile", run: feedline_store::probes::profile, seeds: seeds::profiles },
    Target { name: "secrets", run: secrets, seeds: seeds::messages },
];

/// Scans the input as it is, and again with its headers' checksums corrected, since little damage gets past them.
fn tar(bytes: &[u8]) -> bool {
    let mut mended = bytes.to_vec();
    for block in mended.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar"))
    {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    probes::tar(bytes) | probes::tar(&mended)
}

fn braces(bytes: &[u8]) -> bool {
    let names = feedline_store::expand_braces(&String::from_utf8_lossy(bytes));
    names.inspect(|names| assert!(names.len() <= 1 << 20)).is_ok()
}

/// Checks the removal of secrets from a server's answer, and from the URLs that a command prints.
fn secrets(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let printed = feedline_cli::terminal::text(&format!("{text} https://me:wxyz@host/a?sig=wxyz"));
    assert!(printed.ends_with("https://host/a"), "{printed}");
    assert!(!printed.contains(|letter: char| letter.is_control() && letter != '\n'));
    feedline_store::probes::redaction(&text)
}

/// Decodes two crops, and checks that what the first taught makes no difference to the second.
fn jpeg(bytes: &[u8]) -> bool {
    // Other image formats are decoded by other projects' code.
    if !bytes.starts_with(&[0xff, 0xd8]) {
        return false;
    }
    let (mut pipeline, mut scratch) =
        (Pipeline::new([Transform::random_resized_crop(8)]), Scratch::default());
    pipeline.draft = bytes.len() % 2 == 1;
    let mut crop = |seed: usize, learnt: Option<&mut EntryPoints>| {
        let (input, mut out) = (Input::File(bytes), [0; 3 * 8 * 8]);
        pipeline.run_learning(input, learnt, seed as u64, None, 1 << 16, &mut scratch).ok()?.write(&mut out);
        Some(out)
    };
    let mut learnt = EntryPoints::default();
    crop(bytes.len() + 1, Some(&mut learnt));
    let pixels = crop(bytes.len(), Some(&mut learnt));
    assert_eq!(pixels, crop(bytes.len(), None));
    pixels.is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{RngSeed, TestRunner};

    #[test]
    fn seeds_are_taken_and_damage_never_panics() {
        for target in super::TARGETS {
            let seeds = (target.seeds)();
            assert!(seeds.iter().all(|seed| (target.run)(seed)), "{}", target.name);
            let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xff79 ,\t\n\"{}./"[..])];
            let edits = prop::collection::vec((any::<Index>(), 0..8u8, byte), 1..6);
            let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
            let config =
                ProptestConfig { cases: 2000, rng_seed, failure_persistence, ..ProptestConfig::default() };
            let outcome = TestRunner::new(config).run(&(any::<Index>(), edits), |(seed, edits)| {
                let mut bytes = seed.get(&seeds).clone();
                for (place, kind, byte) in edits {
                    match (place.index(bytes.len()), kind) {
                        (at, 0) => bytes.truncate(at + 1),
                        (at, 1) => bytes.insert(at, byte),
                        (at, _) => bytes[at] = byte,
                    }
                }
                (target.run)(&bytes);
                Ok(())
            });
            assert!(outcome.is_ok(), "{}: {outcome:?}", target.name);
        }
    }
}
