//! Chooses the buckets in which samples of different lengths need the least padding.

/// A bucket may end at one of about twice so many lengths.
const CANDIDATES: u64 = 256;

/// The longest length of each of at most `count` buckets, in rising order. `lengths` must not be empty.
pub fn bucket_ends(lengths: &[u64], count: usize) -> Vec<u64> {
    let mut sorted = lengths.to_vec();
    sorted.sort_unstable();
    // Half the candidates are spread over the samples, and half over the lengths, which serves a long tail.
    let (samples, longest) = (sorted.len() as u64, sorted[sorted.len() - 1]);
    let candidates = (1..=CANDIDATES).flat_map(|step| {
        [sorted[((samples * step).div_ceil(CANDIDATES) - 1) as usize], longest / CANDIDATES * step]
    });
    let mut cuts: Vec<_> =
        candidates.map(|length| sorted.partition_point(|&other| other <= length)).chain([0]).collect();
    cuts.sort_unstable();
    cuts.dedup();

    // For each cut, the least padded size of the samples before it, and the cuts that give that.
    let mut best = vec![(u128::MAX, Vec::new()); cuts.len()];
    best[0].0 = 0;
    for _ in 0..count.min(cuts.len()) {
        for end in (1..cuts.len()).rev() {
            let size = |start: usize| {
                best[start]
                    .0
                    .saturating_add((cuts[end] - cuts[start]) as u128 * u128::from(sorted[cuts[end] - 1]))
            };
            let start = (0..end).min_by_key(|&start| size(start)).unwrap_or(0);
            if size(start) < best[end].0 {
                best[end] = (size(start), [&best[start].1[..], &[cuts[end]]].concat());
            }
        }
    }
    best[cuts.len() - 1].1.iter().map(|&cut| sorted[cut - 1]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn buckets_end_where_lengths_cluster() {
        let lengths = [3, 4, 4, 50, 52, 0, 900, 51];
        assert_eq!(super::bucket_ends(&lengths, 3), [4, 52, 900]);
        assert_eq!(super::bucket_ends(&lengths, 1), [900]);
        assert_eq!(super::bucket_ends(&[7, 7], 20), [7]);
    }
}
