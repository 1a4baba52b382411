//! Unpacks an array of integers, each of which MindRecord stores in the fewest bytes that hold it.

use feedline_core::{DType, memory};

/// `packed` is a big-endian u32 count, two bits for each number that say whether it takes 1, 2, 4 or 8 bytes, and
/// then the numbers. The result holds them as `dtype`.
pub(super) fn unpack(packed: &[u8], dtype: DType) -> Result<Vec<u8>, String> {
    const CUT: &str = "its array of integers ends early";
    let (count, rest) = packed.split_first_chunk().ok_or(CUT)?;
    let count = u32::from_be_bytes(*count) as usize;
    let (widths, mut rest) =
        rest.split_at_checked(count.div_ceil(4)).filter(|(_, rest)| rest.len() >= count).ok_or(CUT)?;
    let mut numbers = Vec::new();
    memory::reserve(&mut numbers, count * dtype.size())?;
    for at in 0..count {
        let width = 1 << (widths[at / 4] >> (6 - 2 * (at % 4)) & 3);
        let stored = rest.split_off(..width).ok_or(CUT)?;
        if width > dtype.size() {
            return Err(format!("its array holds a number that is too large for {}", dtype.name()));
        }
        let mut wide = [if stored[width - 1] >= 0x80 { 0xff } else { 0 }; 8];
        wide[..width].copy_from_slice(stored);
        numbers.extend_from_slice(&wide[..dtype.size()]);
    }
    if rest.is_empty() { Ok(numbers) } else { Err("its array of integers goes on after its last".into()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn pack(numbers: &[i64]) -> Vec<u8> {
        let (mut widths, mut stored) = (vec![0; numbers.len().div_ceil(4)], Vec::new());
        for (at, number) in numbers.iter().enumerate() {
            let code = (0..3).find(|code| matches!(number >> ((8 << code) - 1), 0 | -1)).unwrap_or(3);
            widths[at / 4] |= code << (6 - 2 * (at % 4));
            stored.extend(&number.to_le_bytes()[..1 << code]);
        }
        [&(numbers.len() as u32).to_be_bytes()[..], &widths, &stored].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn numbers_of_every_width_come_back_and_any_cut_is_refused(
            numbers in prop::collection::vec((any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift), 0..20),
        ) {
            let packed = pack(&numbers);
            prop_assert_eq!(unpack(&packed, DType::Int64).unwrap(), bytemuck::cast_slice::<_, u8>(&numbers));
            let fits = numbers.iter().all(|&number| i32::try_from(number).is_ok());
            prop_assert_eq!(unpack(&packed, DType::Int32).is_ok(), fits);
            prop_assert!((0..packed.len()).all(|len| unpack(&packed[..len], DType::Int64).is_err()));
        }
    }
}
