//! The order's promises, over any shape of data and job.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use feedline_order::{
    Blocks, Draw, Extent, LastBatch, Order, Source, UnitBlocks, apportion, deal, deal_stratified, dealt_at,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
struct Job {
    sources: Vec<Source>,
    units: Vec<Option<UnitBlocks>>,
    global_batch: u64,
    last_batch: LastBatch,
    shuffle: bool,
    seed: u64,
}

impl Job {
    fn plain(len: u64, blocks: Blocks, global_batch: u64) -> Self {
        let sources = vec![Source { len, quota: len, blocks }];
        Self {
            sources,
            units: Vec::new(),
            global_batch,
            last_batch: LastBatch::Short,
            shuffle: true,
            seed: 0,
        }
    }

    fn order(&self, epoch: u64) -> Order {
        Order::new(self.sources.clone(), self.global_batch, self.last_batch, self.shuffle, self.seed, epoch)
            .with_units(self.units.clone())
    }

    fn worlds(&self) -> impl Iterator<Item = u64> {
        (1..=self.global_batch).filter(|&world| self.global_batch.is_multiple_of(world))
    }

    /// The valid draws of each step, with the ranks side by side.
    fn steps(&self, epoch: u64, world: u64) -> Vec<Vec<Draw>> {
        let (order, size) = (self.order(epoch), self.global_batch / world);
        let step = |step| {
            let rows = (0..world).flat_map(|rank| order.batch(step, rank * size..(rank + 1) * size));
            rows.filter_map(|row| Some(row.content?.0)).collect()
        };
        (0..order.steps()).map(step).collect()
    }

    fn samples(&self, epoch: u64) -> Vec<u64> {
        self.steps(epoch, 1).concat().iter().map(|draw| draw.sample).collect()
    }
}

fn jobs(mixed: bool) -> impl Strategy<Value = Job> {
    let source = (prop_oneof![1..10u64, 1..400u64], 0..500u64, 1..60u64, 1..9u64).prop_map(
        move |(len, quota, block, window)| Source {
            len,
            quota: if mixed { quota } else { len },
            blocks: Blocks { len: block, window },
        },
    );
    let sources = prop::collection::vec(source, if mixed { 1..5 } else { 1..2 })
        .prop_filter("an epoch has samples", |sources| sources.iter().any(|source| source.quota > 0));
    let last_batch = prop::sample::select(vec![LastBatch::Short, LastBatch::Drop, LastBatch::Pad]);
    let units = prop::option::of((prop::collection::btree_set(1..400u64, 0..40), 0..9u32));
    (sources, prop::collection::vec(units, 4), 1..49u64, last_batch, any::<bool>(), any::<u64>()).prop_map(
        |(sources, units, global_batch, last_batch, shuffle, seed)| Job {
            units: sources
                .iter()
                .zip(units)
                .map(|(source, units)| {
                    let (cuts, power) = units?;
                    let bounds = [0].into_iter().chain(cuts.range(..source.len).copied()).chain([source.len]);
                    Some(UnitBlocks { bounds: bounds.collect(), strands: 1 << power })
                })
                .collect(),
            sources,
            global_batch,
            last_batch,
            shuffle,
            seed,
        },
    )
}

fn any_job() -> impl Strategy<Value = Job> {
    prop_oneof![jobs(false), jobs(true)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn each_sample_is_valid_once(job in jobs(false), epoch in any::<u64>()) {
        let len = job.sources[0].len;
        let dropped = if job.last_batch == LastBatch::Drop { len % job.global_batch } else { 0 };
        let samples = job.samples(epoch);
        prop_assert_eq!(samples.len() as u64, len - dropped);
        prop_assert_eq!(samples.iter().collect::<HashSet<_>>().len(), samples.len());
        prop_assert!(samples.iter().all(|&sample| sample < len));
        prop_assert!(job.shuffle || samples.iter().copied().eq(0..len - dropped));
    }

    #[test]
    fn the_rest_of_an_epoch_survives_changes_of_the_batch(
        job in any_job(),
        changes in prop::collection::vec((any::<prop::sample::Index>(), 1..49u64), 1..4),
    ) {
        let job = Job { last_batch: LastBatch::Short, ..job };
        let drawn = |order: &Order, steps: u64, batch: u64| -> Vec<_> {
            let rows = (0..steps).flat_map(|step| order.batch(step, 0..batch));
            rows.filter_map(|row| row.content).map(|(draw, _)| (draw.source, draw.sample)).collect()
        };
        let (mut order, mut batch, mut seen) = (job.order(2), job.global_batch, Vec::new());
        let mut expected = drawn(&order, order.steps(), batch);
        for (stop, next) in changes {
            let steps = stop.index(order.steps() as usize + 1) as u64;
            seen.extend(drawn(&order, steps, batch));
            let stopped = Arc::new(order.stop(steps));
            let sources = job.sources.iter().zip(stopped.left()).map(|(&source, quota)| Source { quota, ..source });
            batch = next;
            order = Order::new(sources.collect(), batch, job.last_batch, job.shuffle, job.seed, 2)
                .after(stopped, vec![0; job.sources.len()])
                .with_units(job.units.clone());
        }
        seen.extend(drawn(&order, order.steps(), batch));
        [&mut seen, &mut expected].into_iter().for_each(|draws| draws.sort_unstable());
        prop_assert_eq!(seen, expected);
    }

    #[test]
    fn a_part_of_a_split_is_found_backwards(first in 0..700u64, second in 1..700u64, seed in any::<u64>()) {
        let mut found = dealt_at(first..first + second, first + second, seed);
        found.sort_unstable();
        let dealt = (0..).zip(deal(&[first, second], seed)).filter(|&(_, part)| part == 1);
        prop_assert_eq!(found, dealt.map(|(element, _)| element).collect::<Vec<u64>>());
    }

    #[test]
    fn every_world_size_sees_the_same_steps(job in any_job(), epoch in 0..9u64) {
        let alone = job.steps(epoch, 1);
        for world in job.worlds() {
            prop_assert_eq!(&job.steps(epoch, world), &alone);
        }
    }

    #[test]
    fn no_rank_is_left_without_a_batch(job in any_job()) {
        let order = job.order(0);
        for (world, step) in job.worlds().flat_map(|world| (0..order.steps()).map(move |step| (world, step))) {
            let size = job.global_batch / world;
            let batches: Vec<_> = (0..world).map(|rank| order.batch(step, rank * size..(rank + 1) * size)).collect();
            let sizes: Vec<u64> = batches.iter().map(|batch| batch.len() as u64).collect();
            let valid = batches.iter().flatten().filter(|row| row.content.is_some()).count() as u64;
            if job.last_batch == LastBatch::Short && step + 1 == order.steps() {
                prop_assert!(sizes.iter().all(|&rows| rows >= 1 && rows.abs_diff(sizes[0]) <= 1));
                prop_assert_eq!(sizes.iter().sum::<u64>(), valid.max(world));
            } else {
                prop_assert!(sizes.iter().all(|&rows| rows == size));
            }
        }
    }

    #[test]
    fn pieces_never_overlap_and_belong_to_one_rank(job in any_job(), pick in any::<prop::sample::Index>()) {
        let job = Job { last_batch: LastBatch::Short, units: Vec::new(), ..job };
        let world = *pick.get(&job.worlds().collect::<Vec<_>>());
        let (order, size) = (job.order(1), job.global_batch / world);
        let mut fetched = 0;
        for rank in 0..world {
            let mut open = HashMap::new();
            let rows = (0..order.steps()).flat_map(|step| order.batch(step, rank * size..(rank + 1) * size));
            for (draw, piece) in rows.filter_map(|row| row.content) {
                let key = (draw.source, piece.id());
                let left: &mut Vec<u64> = open.entry(key).or_insert_with(|| {
                    fetched += piece.remaining().count() as u64;
                    piece.remaining().map(|item| order.sample(draw.source, item)).collect()
                });
                let at = left.iter().position(|&sample| sample == draw.sample);
                prop_assert!(at.is_some());
                left.swap_remove(at.unwrap());
                prop_assert_eq!(piece.is_spent(), left.is_empty());
            }
        }
        prop_assert_eq!(fetched, job.sources.iter().map(|source| source.quota).sum::<u64>());
    }

    #[test]
    fn a_mix_meets_its_quotas_and_uses_samples_evenly(job in jobs(true)) {
        let job = Job { last_batch: LastBatch::Short, ..job };
        let spread = |uses: &[u64]| uses.iter().max().unwrap() - uses.iter().min().unwrap();
        for (at, source) in job.sources.iter().enumerate() {
            let mut ever = vec![0; source.len as usize];
            for epoch in 0..4 {
                let draws: Vec<_> = job.steps(epoch, 1).concat().into_iter().filter(|draw| draw.source == at).collect();
                prop_assert_eq!(draws.len() as u64, source.quota);
                prop_assert_eq!(draws.iter().map(|draw| draw.seed).collect::<HashSet<_>>().len(), draws.len());
                let mut now = vec![0; source.len as usize];
                for draw in draws {
                    now[draw.sample as usize] += 1;
                    ever[draw.sample as usize] += 1;
                }
                prop_assert!(spread(&now) <= 1 && spread(&ever) <= 1);
            }
        }
    }

    #[test]
    fn a_split_has_exact_sizes_and_even_classes(
        classes in prop::collection::vec(0..12u32, 1..400),
        weights in prop::collection::vec(0.05..1.0f64, 1..5),
        seed in any::<u64>(),
    ) {
        let total = classes.len() as u64;
        let sizes = apportion(total, &weights);
        prop_assert_eq!(sizes.iter().sum::<u64>(), total);
        let plain: Vec<_> = deal(&sizes, seed).collect();
        let stratified = deal_stratified(&sizes, &classes, seed);
        for (part, &size) in sizes.iter().enumerate() {
            prop_assert!((size as f64 - weights[part] / weights.iter().sum::<f64>() * total as f64).abs() < 1.0);
            prop_assert_eq!(plain.iter().filter(|&&got| got == part).count() as u64, size);
            prop_assert_eq!(stratified.iter().filter(|&&got| got == part).count() as u64, size);
            for class in 0..12 {
                let members = || classes.iter().zip(&stratified).filter(|pair| *pair.0 == class);
                let fair = members().count() as f64 * size as f64 / total as f64;
                let got = members().filter(|pair| *pair.1 == part).count() as f64;
                let slack = if sizes.len() <= 2 { 1.0 } else { 2.0 };
                prop_assert!((got - fair).abs() <= slack, "class {} part {}: {} for {}", class, part, got, fair);
            }
        }
    }
}

#[test]
fn neighbouring_seeds_and_epochs_share_no_order() {
    let job = |seed| Job { seed, ..Job::plain(200, Blocks { len: 4, window: 2 }, 8) };
    let orders: HashSet<_> = (0..100).map(|at| job(at / 10).samples(at % 10)).collect();
    assert_eq!(orders.len(), 100);
}

#[test]
fn sorted_classes_never_vanish_for_long() {
    let extent = Extent { samples: 60_000, bytes: 150 << 20 };
    for (seed, block) in (0..).zip([16, 100, 400, 1000, 2000]) {
        let blocks = Blocks::choose(extent, 60_000, 60_000, 32, Some(block));
        let steps = Job { seed, ..Job::plain(60_000, blocks, 32) }.steps(0, 1);
        for window in steps.windows(50) {
            let classes = window.iter().flatten().fold(0u32, |seen, draw| seen | 1 << (draw.sample / 6000));
            assert_eq!(classes.count_ones(), 10, "with blocks of {block}");
        }
    }
}

#[test]
fn every_batch_of_an_even_mix_draws_on_both_sources() {
    let source = Source { len: 6400, quota: 6400, blocks: Blocks { len: 10, window: 2 } };
    let job = Job { sources: vec![source; 2], ..Job::plain(1, source.blocks, 64) };
    for step in job.steps(0, 1) {
        assert!((16..=48).contains(&step.iter().filter(|draw| draw.source == 0).count()));
    }
}

#[test]
fn ten_billion_samples_need_no_table() {
    let extent = Extent { samples: 10_000_000_000, bytes: 1 << 50 };
    let blocks = Blocks::choose(extent, extent.samples, extent.samples, 4096 * 32, None);
    let order = Job::plain(extent.samples, blocks, 4096 * 32).order(3);
    let rows = [0, order.steps() / 2, order.steps() - 2].map(|step| order.batch(step, 4095 * 32..4096 * 32));
    let samples: HashSet<_> =
        rows.iter().flatten().map(|row| row.content.as_ref().unwrap().0.sample).collect();
    assert_eq!(samples.len(), 96);
    assert!(samples.iter().any(|&sample| sample > u64::from(u32::MAX)));
}

#[test]
fn blocks_follow_the_size_of_the_data() {
    let choose = |samples, bytes, batch| {
        let Blocks { len, window } = Blocks::choose(Extent { samples, bytes }, samples, samples, batch, None);
        (len, window)
    };
    assert_eq!(choose(60_000, 150 << 20, 32), (1, 1));
    assert_eq!(choose(1_281_167, 140 << 30, 768), (9, 1));
    assert_eq!(choose(10_000, 1 << 30, 64), (10, 4));
    assert_eq!(choose(10_000, 1 << 30, 1024), (2, 1));
    assert_eq!(choose(1000, 100 << 30, 8), (1, 1));
}
