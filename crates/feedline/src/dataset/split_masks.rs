//! Works out a large split by sample, once for each machine.

use std::ops::Range;
use std::sync::Mutex;

use feedline_core::{Cancel, ErrorKind, Result, each_in_parallel, lock, memory};
use feedline_formats::cache::Entry;
use feedline_order::dealt_at;

use super::bitmap::{Bitmap, cut_at};

/// The elements that a thread works out at a time.
const AT_ONCE: u64 = 1 << 16;

/// For each of `sizes`, the elements that [`feedline_order::deal`] gives to that part.
///
/// Each part is found backwards from its places in the shuffle, but for the largest, which is all that is left.
pub(super) fn split_masks(sizes: &[u64], seed: u64, cancel: &Cancel) -> Result<Vec<Bitmap>> {
    let entries: Vec<_> = (0..sizes.len()).map(|part| Entry::new("split", &(sizes, seed, part))).collect();
    let _lock = entries[0].lock(cancel)?;
    if let Some(found) = entries.iter().map(Bitmap::find).collect() {
        return Ok(found);
    }
    let (total, largest) =
        (sizes.iter().sum::<u64>(), (0..sizes.len()).max_by_key(|&part| sizes[part]).unwrap_or(0));
    memory::check((total / 4) as usize).map_err(|problem| ErrorKind::Argument.at("split", problem))?;
    let (mut masks, mut taken) = (Vec::new(), Vec::new());
    for part in (0..sizes.len()).filter(|&part| part != largest) {
        let first = sizes[..part].iter().sum();
        let mut words = elements_at(first..first + sizes[part], total, seed, cancel)?;
        masks.push(Bitmap::keep(&entries[part], &words));
        words.iter_mut().zip(&taken).for_each(|(word, earlier)| *word |= earlier);
        taken = words;
    }
    taken.resize(total.div_ceil(64) as usize, 0);
    taken.iter_mut().for_each(|word| *word = !*word);
    cut_at(&mut taken, total);
    masks.insert(largest, Bitmap::keep(&entries[largest], &taken));
    Ok(masks)
}

fn elements_at(places: Range<u64>, total: u64, seed: u64, cancel: &Cancel) -> Result<Vec<u64>> {
    let words = Mutex::new(vec![0u64; total.div_ceil(64) as usize]);
    let firsts: Vec<_> = places.clone().step_by(AT_ONCE as usize).collect();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    each_in_parallel(&firsts, threads, &cancel.child(), |&first| {
        let elements = dealt_at(first..places.end.min(first + AT_ONCE), total, seed);
        // Atomic updates would each wait for their cache miss, where plain ones overlap.
        let words = &mut lock(&words)[..];
        elements.into_iter().for_each(|element| words[(element / 64) as usize] |= 1 << (element % 64));
        Ok(())
    })?;
    Ok(std::mem::take(&mut lock(&words)))
}
