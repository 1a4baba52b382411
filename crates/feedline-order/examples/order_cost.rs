//! Times one rank's batch out of 4,096 ranks, from nothing, at several sizes and points of the epoch.

use std::hint::black_box;
use std::time::Instant;

use feedline_order::{Blocks, Extent, LastBatch, Order, Rng, Source};

const RANKS: u64 = 4096;
const ROWS: u64 = 32;
const TRIES: u32 = 20_000;

fn peak_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().to_owned())
}

fn main() {
    let mut rng = Rng::new(0);
    for samples in [10_000_000, 1_000_000_000, 10_000_000_000, 1_000_000_000_000] {
        let extent = Extent { samples, bytes: samples * 110_000 };
        let blocks = Blocks::choose(extent, samples, samples, RANKS * ROWS, None);
        let last = samples / (RANKS * ROWS) - 1;
        let times = [0, last / 2, last].map(|step| {
            let began = Instant::now();
            for _ in 0..TRIES {
                let sources = vec![Source { len: samples, quota: samples, blocks }];
                let order = Order::new(sources, RANKS * ROWS, LastBatch::Short, true, rng.bits(), 0);
                let rank = rng.below(RANKS);
                black_box(order.batch(step, rank * ROWS..(rank + 1) * ROWS));
            }
            format!("{:.1?}", began.elapsed() / TRIES)
        });
        let memory = peak_memory().unwrap_or_else(|| "unknown".into());
        println!(
            "{samples:>13} samples: first, middle and last step {}; peak memory {memory}",
            times.join(", ")
        );
    }
}
