//! The libFuzzer program. `FUZZ_TARGET` names the target, whose seeds are written into the folder `FUZZ_CORPUS`.
#![no_main]

use std::env::var;
use std::sync::LazyLock;

use feedline_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = var("FUZZ_TARGET").unwrap();
    TARGETS.into_iter().find(|target| target.name == name).expect("there is no such target")
});

libfuzzer_sys::fuzz_target!(
    init: for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("{}/seed-{number}", var("FUZZ_CORPUS").unwrap()), seed).unwrap();
    },
    |bytes: &[u8]| {
        (TARGET.run)(bytes);
    }
);
