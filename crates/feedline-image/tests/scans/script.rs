//! Describes scans, and draws valid sequences of them.

use feedline_order::Rng;

#[derive(Clone, Debug)]
pub struct Scan {
    pub components: Vec<usize>,
    pub first: usize,
    pub last: usize,
    pub shift: u8,
    pub is_refinement: bool,
    pub restart_interval: usize,
}

impl Scan {
    /// A first scan of the first component.
    pub fn first(first: usize, last: usize, shift: u8) -> Self {
        Self { components: vec![0], first, last, shift, is_refinement: false, restart_interval: 0 }
    }

    pub fn refinement(first: usize, last: usize, shift: u8) -> Self {
        Self { is_refinement: true, ..Self::first(first, last, shift) }
    }
}

/// Scans that send every bit of every coefficient, in bands and groups of components that change as they go.
pub fn random_script(components: usize, rng: &mut Rng) -> Vec<Scan> {
    let mut below = |limit: usize| rng.below(limit as u64) as usize;
    // How many low bits each coefficient still lacks.
    let mut missing = vec![[None::<u8>; 64]; components];
    let mut scans = Vec::new();
    while missing.as_flattened().iter().any(|&bits| bits != Some(0)) {
        let component = below(components);
        let at = if missing[component][0].is_none() || below(4) == 0 { 0 } else { below(64) };
        let known = missing[component][at];
        if known == Some(0) {
            continue;
        }
        let (mut first, mut last, mut together) = (at, at, vec![component]);
        if at == 0 {
            let joins = |&other: &usize| other == component || (missing[other][0] == known && below(3) > 0);
            together = (0..components).filter(joins).collect();
        } else {
            while first > 1 && missing[component][first - 1] == known {
                first -= 1;
            }
            while last < 63 && missing[component][last + 1] == known && below(60) > 0 {
                last += 1;
            }
        }
        let shift = known.map_or_else(|| below(4) as u8, |bits| bits - 1);
        together.iter().for_each(|&component| missing[component][first..=last].fill(Some(shift)));
        let restart_interval = if below(3) == 0 { 1 + below(12) } else { 0 };
        scans.push(Scan {
            components: together,
            first,
            last,
            shift,
            is_refinement: known.is_some(),
            restart_interval,
        });
    }
    scans
}
