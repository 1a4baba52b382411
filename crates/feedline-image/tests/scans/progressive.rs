//! Tests that any valid order of scans gives the pixels of a baseline file with the same coefficients.

use feedline_image::{ImageError, Scratch};
use feedline_order::Rng;

use crate::decoding::decode;
use crate::frame::Frame;
use crate::script::{Scan, random_script};

#[test]
fn any_script_gives_the_baseline_pixels_in_any_region() {
    let (mut rng, mut scratch) = (Rng::new(1), Scratch::default());
    for round in 0..400 {
        let frame = Frame::random([1 + rng.below(70) as usize, 1 + rng.below(70) as usize], &mut rng);
        let script = random_script(frame.components(), &mut rng);
        let files = [frame.progressive(&script, &mut rng), frame.baseline(&mut rng)];
        for crop in [None, Some([23, 31]), Some([40, 9]), Some([64, 64])] {
            let seed = rng.bits();
            let [ours, baseline] =
                files.each_ref().map(|file| decode(file, crop, seed, &mut scratch).unwrap());
            assert!(ours == baseline, "round {round}, {crop:?}, {script:?}");
        }
    }
}

#[test]
fn the_longest_runs_of_empty_blocks_are_read() {
    let mut rng = Rng::new(2);
    let frame = Frame::sparse([1600, 1500], &mut rng);
    let script = [Scan::first(0, 0, 0), Scan::first(1, 63, 1), Scan::refinement(1, 63, 0)];
    let [ours, baseline] = [frame.progressive(&script, &mut rng), frame.baseline(&mut rng)]
        .map(|file| decode(&file, None, 0, &mut Scratch::default()).unwrap());
    assert!(ours == baseline);
}

#[test]
fn too_many_scans_are_refused() {
    let mut rng = Rng::new(3);
    let frame = Frame::sparse([8, 8], &mut rng);
    let planes = |bits: u8| {
        let band = move |at| (0..bits).rev().map(move |shift| Scan::refinement(at, at, shift));
        let scans = (0..64).flat_map(|at| [Scan::first(at, at, bits)].into_iter().chain(band(at)));
        scans.collect::<Vec<_>>()
    };
    let mut decoded =
        |bits| decode(&frame.progressive(&planes(bits), &mut rng), None, 0, &mut Scratch::default());
    assert_eq!(decoded(3).unwrap(), decoded(0).unwrap());
    assert!(decoded(4).unwrap_err().to_string().contains("more than 256 scans"));
}

#[test]
fn a_truncated_file_is_an_error_whatever_the_crop() {
    let (mut rng, mut scratch) = (Rng::new(4), Scratch::default());
    for _ in 0..10 {
        let frame = Frame::random([20, 40], &mut rng);
        let file = frame.progressive(&random_script(frame.components(), &mut rng), &mut rng);
        for len in (3..file.len()).rev().step_by(7) {
            let outcome = decode(&file[..len], Some([2, 2]), rng.bits(), &mut scratch);
            assert!(matches!(outcome, Err(ImageError::JpegTruncated(at)) if at == len));
        }
    }
}

#[test]
fn damage_gives_an_error_or_pixels_that_owe_nothing_to_earlier_pictures() {
    let (mut rng, mut used, mut refused) = (Rng::new(5), Scratch::default(), 0);
    for _ in 0..60 {
        let frame = Frame::random([1 + rng.below(50) as usize, 1 + rng.below(50) as usize], &mut rng);
        let sound = frame.progressive(&random_script(frame.components(), &mut rng), &mut rng);
        for _ in 0..50 {
            let mut file = sound.clone();
            file[rng.below(sound.len() as u64) as usize] = rng.bits() as u8;
            let seed = rng.bits();
            let outcome = decode(&file, Some([9, 9]), seed, &mut used).ok();
            assert!(outcome == decode(&file, Some([9, 9]), seed, &mut Scratch::default()).ok());
            refused += usize::from(outcome.is_none());
        }
    }
    assert!((300..2700).contains(&refused), "{refused} of 3000 were refused");
}
