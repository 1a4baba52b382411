//! Chooses SIMD instructions at run time.

/// A set of instructions that a kernel can be written for. Every level must give the same pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Plain Rust, which the compiler vectorises for the target's baseline: SSE2 or NEON.
    Portable,
    /// AVX2, BMI1, BMI2, LZCNT and MOVBE.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// Those, and AVX-512 F, BW, VL, VBMI, VBMI2 and VNNI: Ice Lake, Zen 4 and later.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// NEON, as intrinsics.
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// The level to use. Code may rely on the processor supporting it, and all the levels below it.
#[inline]
pub(crate) fn level() -> Level {
    static BEST: std::sync::LazyLock<Level> = std::sync::LazyLock::new(detect);
    #[cfg(test)]
    if let Some(level) = testing::LIMIT.get() {
        return level.min(*BEST);
    }
    *BEST
}

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if has!("avx2", "bmi1", "bmi2", "lzcnt", "movbe") {
            let is_wide = has!("avx512f", "avx512bw", "avx512vl", "avx512vbmi", "avx512vbmi2", "avx512vnni");
            return if is_wide { Level::Avx512 } else { Level::Avx2 };
        }
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        return Level::Neon;
    }
    Level::Portable
}

/// Runs a copy of `work` that the compiler built for AVX2, if this machine has it.
///
/// Only code that is inlined into `work` benefits, so mark it and its callees `#[inline(always)]`.
#[inline(always)]
pub fn accelerated<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if level() >= Level::Avx2 {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor supports the features of its level.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[cfg(test)]
pub(crate) mod testing {
    use std::cell::Cell;

    use super::Level;

    thread_local! {
        pub(super) static LIMIT: Cell<Option<Level>> = const { Cell::new(None) };
    }

    /// Runs `work` with no instructions above `level`.
    pub fn at_level<T>(level: Level, work: impl FnOnce() -> T) -> T {
        LIMIT.set(Some(level));
        let result = work();
        LIMIT.set(None);
        result
    }

    /// Runs `work` at each level that this processor has, and checks that all give the same result.
    #[track_caller]
    pub fn same_at_every_level<T: PartialEq>(mut work: impl FnMut() -> T) -> T {
        let portable = at_level(Level::Portable, &mut work);
        for level in [
            #[cfg(target_arch = "x86_64")]
            Level::Avx2,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512,
            #[cfg(target_arch = "aarch64")]
            Level::Neon,
        ] {
            assert!(at_level(level, &mut work) == portable, "{level:?} differs from the portable code");
        }
        portable
    }
}
