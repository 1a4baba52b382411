//! Tests that no way of finding entry points changes a baseline file's pixels, or its errors.

use feedline_image::{EntryPoints, Scratch};
use feedline_order::Rng;

use crate::decoding::{decode, decode_learning};
use crate::frame::Frame;
use crate::script::random_script;

const CROP: Option<[u32; 2]> = Some([48, 40]);

/// A frame whose scan is mostly long enough to be surveyed, and at times narrower than the entry points' spacing.
fn frame(rng: &mut Rng) -> Frame {
    let widest = [24, 250, 250][rng.below(3) as usize];
    let size = [1 + rng.below(widest) as usize, 40 + rng.below(40_000 / widest) as usize];
    [Frame::random, Frame::random, Frame::extreme, Frame::uniform][rng.below(4) as usize](size, rng)
}

#[test]
fn surveyed_learnt_and_restart_points_give_the_same_pixels() {
    // The points of the file before are always there to be mistaken for this one's.
    let (mut rng, mut scratch, mut learnt) = (Rng::new(1), Scratch::default(), EntryPoints::default());
    for round in 0..120 {
        let frame = frame(&mut rng);
        let reference = frame.progressive(&random_script(frame.components(), &mut rng), &mut rng);
        let plain = frame.baseline(&mut rng);
        let restarting = frame.baseline_with_restarts(1 + rng.below(70) as usize, &mut rng);
        for crop in [CROP, CROP, CROP, CROP, None, CROP, CROP] {
            let seed = rng.bits();
            let [expected, surveyed, restarted] =
                [&reference, &plain, &restarting].map(|file| decode(file, crop, seed, &mut scratch).unwrap());
            let revisited = decode_learning(&plain, Some(&mut learnt), crop, seed, &mut scratch).unwrap();
            assert!([surveyed, restarted, revisited].iter().all(|found| *found == expected), "round {round}");
        }
    }
}

#[test]
fn damage_gives_the_same_outcome_whatever_has_been_learnt_or_decoded_before() {
    let (mut rng, mut used, mut refused) = (Rng::new(2), Scratch::default(), 0);
    for round in 0..40 {
        let (sound, mut learnt) = (frame(&mut rng).baseline(&mut rng), EntryPoints::default());
        for _ in 0..20 {
            decode_learning(&sound, Some(&mut learnt), CROP, rng.bits(), &mut used).unwrap();
            let (mut file, at) = (sound.clone(), rng.below(sound.len() as u64) as usize);
            match rng.below(6) {
                0 => file.truncate(at),
                1 => file[at..].iter_mut().take(9).for_each(|byte| *byte = 0xfe),
                _ => file[at] = rng.bits() as u8,
            }
            for seed in [(); 3].map(|()| rng.bits()) {
                let outcome = decode_learning(&file, Some(&mut learnt), CROP, seed, &mut used).ok();
                assert!(outcome == decode(&file, CROP, seed, &mut Scratch::default()).ok(), "round {round}");
                refused += usize::from(outcome.is_none());
            }
        }
    }
    assert!((400..2200).contains(&refused), "{refused} of 2400 were refused");
}
