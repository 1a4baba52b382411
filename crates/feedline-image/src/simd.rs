//! Chooses SIMD instructions at run time.

/// Whether code built for AVX2 and BMI2 can run here.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2")
}

/// Runs a copy of `work` that the compiler built for the best instructions on this machine.
///
/// Only code that is inlined into `work` benefits, so mark it and its callees `#[inline(always)]`.
#[inline(always)]
pub(crate) fn accelerated<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has just been found to support these features.
        return unsafe { with_avx2(work) };
    }
    work()
}
