//! Tests that the keyed permutation is a bijection, and close to uniform.

use std::collections::HashMap;

use feedline_order::{Permutation, hash};

#[test]
fn is_a_bijection_at_sizes_around_powers_of_two() {
    for len in (1..=16).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]) {
        let permutation = Permutation::new(len, hash(&[len]));
        let mut seen = vec![false; len as usize];
        for index in 0..len {
            let value = permutation.get(index);
            assert!(!std::mem::replace(&mut seen[value as usize], true), "{value} twice in {len}");
            assert_eq!(permutation.index_of(value), index);
        }
    }
}

#[test]
fn inverts_at_sizes_too_large_to_list() {
    for len in [(1 << 32) - 1, 1 << 32, (1 << 32) + 1, 10_000_000_000, 1 << 63, u64::MAX] {
        let permutation = Permutation::new(len, 5);
        for index in [0, 1, len / 2, len - 1] {
            assert!(permutation.get(index) < len);
            assert_eq!(permutation.index_of(permutation.get(index)), index);
        }
    }
}

#[test]
fn every_arrangement_of_a_few_items_is_about_equally_likely() {
    for (len, arrangements) in [(2, 2), (3, 6), (4, 24), (5, 120)] {
        let mut counts: HashMap<Vec<u64>, u64> = HashMap::new();
        for key in 0..arrangements * 1000 {
            let permutation = Permutation::new(len, hash(&[key]));
            *counts.entry((0..len).map(|index| permutation.get(index)).collect()).or_default() += 1;
        }
        assert_eq!(counts.len() as u64, arrangements);
        assert!(counts.values().all(|count| (850..1150).contains(count)), "{counts:?}");
    }
}
