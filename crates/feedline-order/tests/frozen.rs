//! The orders that states of versions 1 and 2 stand for.
//!
//! If one of these fails, saved states have changed their meaning. Do not edit the values: give the new
//! order a new version, and keep this one.

use feedline_order::{
    Blocks, Extent, LastBatch, Order, Source, UnitBlocks, apportion, deal, deal_stratified, hash,
};

fn source(len: u64, quota: u64, block: u64, window: u64) -> Source {
    Source { len, quota, blocks: Blocks { len: block, window } }
}

fn order(sources: &[Source], global_batch: u64) -> Order {
    Order::new(sources.to_vec(), global_batch, LastBatch::Pad, true, 7, 2)
}

/// Each slot's samples from step to step. A second source's count from 100, and padding is left out.
fn lanes(sources: &[Source], global_batch: u64) -> Vec<Vec<u64>> {
    let order = order(sources, global_batch);
    let lane = |slot| {
        let draws = (0..order.steps()).filter_map(|step| order.batch(step, slot..slot + 1).remove(0).content);
        draws.map(|(draw, _)| 100 * draw.source as u64 + draw.sample).collect()
    };
    (0..global_batch).map(lane).collect()
}

/// A hash of the samples and augmentation seeds, fillers included, at a hundred steps across the epoch.
fn fingerprint(sources: &[Source], global_batch: u64) -> u64 {
    fingerprint_of(&order(sources, global_batch), global_batch)
}

fn fingerprint_of(order: &Order, global_batch: u64) -> u64 {
    let mut words = Vec::new();
    for step in (0..100).map(|at| at * (order.steps() - 1) / 99) {
        for row in order.batch(step, 0..global_batch) {
            let draw = row.content.map_or_else(|| order.filler(step, row.slot, 0), |(draw, _)| draw);
            words.extend([draw.source as u64, draw.sample, draw.seed]);
        }
    }
    hash(&words)
}

#[test]
fn a_full_shuffle() {
    assert_eq!(
        lanes(&[source(14, 14, 1, 1)], 3),
        [vec![11, 0, 13, 1, 6], vec![5, 10, 8, 4, 7], vec![2, 12, 9, 3]]
    );
}

#[test]
fn a_block_shuffle() {
    assert_eq!(
        lanes(&[source(25, 25, 4, 1)], 2),
        [
            vec![19, 18, 16, 17, 3, 0, 2, 1, 12, 13, 15, 14, 4],
            vec![5, 6, 7, 24, 21, 22, 23, 20, 11, 9, 10, 8]
        ]
    );
    assert_eq!(
        lanes(&[source(25, 25, 4, 2)], 2),
        [
            vec![19, 3, 18, 12, 16, 13, 17, 15, 14, 1, 4, 0, 2],
            vec![5, 23, 6, 22, 7, 11, 9, 24, 21, 10, 20, 8]
        ]
    );
    assert_eq!(
        lanes(&[source(26, 26, 20, 1)], 1),
        [vec![23, 24, 25, 22, 20, 21, 3, 0, 4, 1, 2, 6, 7, 8, 9, 5, 12, 11, 13, 14, 10, 18, 19, 15, 16, 17]]
    );
}

#[test]
fn a_mix() {
    assert_eq!(
        lanes(&[source(40, 12, 3, 2), source(5, 8, 1, 1)], 2),
        [vec![25, 104, 13, 26, 100, 12, 103, 24, 14, 100], vec![38, 101, 20, 37, 103, 19, 104, 36, 18, 102]]
    );
}

#[test]
fn orders_of_real_sizes() {
    assert_eq!(fingerprint(&[source(60_000, 60_000, 1, 1)], 128), 0x175daccfa983da30);
    assert_eq!(fingerprint(&[source(60_000, 60_000, 400, 5)], 32), 0x75049d529079e54c);
    assert_eq!(fingerprint(&[source(1_281_167, 1_281_167, 10, 4)], 64), 0xa842be1d97862556);
    assert_eq!(fingerprint(&[source(10_000_000_000, 10_000_000_000, 16, 1)], 4096), 0x8bab42b488c6fd11);
    assert_eq!(
        fingerprint(&[source(1 << 20, 70_000, 9, 3), source(4097, 30_000, 1, 1)], 48),
        0xff29abe0a22af8d0
    );
}

#[test]
fn splits_and_quotas() {
    assert_eq!(deal(&[7, 3, 2], 5).collect::<Vec<_>>(), [1, 2, 2, 0, 0, 1, 0, 0, 0, 0, 1, 0]);
    assert_eq!(
        deal_stratified(&[8, 4], &[0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2], 5),
        [0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 1]
    );
    assert_eq!(apportion(101, &[0.1, 0.3, 0.3, 0.3]), [10, 31, 30, 30]);
}

/// A state carries its own blocks, but a run that is started again from its seed relies on these.
#[test]
fn the_choice_of_blocks() {
    let choose = |samples, sample_bytes: u64, global_batch, forced| {
        let extent = Extent { samples, bytes: samples * sample_bytes };
        let Blocks { len, window } = Blocks::choose(extent, samples, samples, global_batch, forced);
        (len, window)
    };
    assert_eq!(choose(1_281_167, 110_000, 64, None), (10, 4));
    assert_eq!(choose(1_281_167, 110_000, 768, None), (10, 1));
    assert_eq!(choose(4096, 110_000, 256, None), (4, 1));
    assert_eq!(choose(60_000, 2048, 32, None), (1, 1));
    assert_eq!(choose(60_000, 2048, 32, Some(400)), (400, 5));
}

#[test]
fn resampling() {
    let weights = feedline_order::Resampling::new(vec![0, 0, 1, 0, 2, 0, 1, 0], &[1.0, 1.0, 1.0], true, 7);
    assert_eq!([0, 1].map(|epoch| weights.samples(7, epoch)), [[0, 2, 3, 4, 6, 4, 4], [1, 2, 4, 5, 6, 7, 4]]);
}

#[test]
fn orders_by_unit() {
    let by_unit = |sources: &[Source], strands, global_batch| {
        let cuts = (0..).map(|at| at * 90 + at * at % 83).take_while(|&cut| cut < sources[0].len);
        let units = UnitBlocks { bounds: cuts.chain([sources[0].len]).collect(), strands };
        fingerprint_of(&order(sources, global_batch).with_units(vec![Some(units)]), global_batch)
    };
    let (alone, mixed) =
        ([source(60_000, 60_000, 2, 1)], [source(60_000, 25_000, 2, 1), source(4097, 9000, 1, 1)]);
    let found =
        [by_unit(&alone, 256, 32), by_unit(&alone, 8, 100), by_unit(&mixed, 64, 48), by_unit(&mixed, 4, 48)];
    assert_eq!(found, [0x62aa05b5a0703f31, 0xbfde3194a46a3eb4, 0x6e2d4b193c50f0f6, 0xb988e94020202bdb]);
}
