//! The operations that the passes need of an instruction set.

/// A vector of 32-bit lanes. A *pair* is a lane that holds two `i16`, and a *block* is four lanes.
///
/// # Safety
/// Every method needs the instructions of its type. Those that take pointers say what they read or write.
pub(super) trait Vector: Copy {
    const LANES: usize;
    /// How many neighbouring outputs take their taps from one window, of four bytes for each of them.
    const WINDOW_OUTPUTS: usize;

    unsafe fn splat(lane: u32) -> Self;
    /// Reads `4 * LANES` bytes.
    unsafe fn load(from: *const u8) -> Self;
    /// Writes `4 * LANES` bytes.
    unsafe fn store(self, to: *mut u8);
    /// Writes `2 * LANES` bytes.
    unsafe fn store_low_half(self, to: *mut u8);
    unsafe fn high_half(self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    /// Adds the dot product of each pair of `values` and `weights`.
    unsafe fn add_products(self, values: Self, weights: Self) -> Self;
    /// Shifts each lane right, keeping its sign.
    unsafe fn shift(self, bits: Self) -> Self;

    /// Pairs the RGBX pixels of `self` with those of `other`, in a vector each for red, green and blue.
    unsafe fn pair_channels(self, other: Self) -> [Self; 3];
    /// Pairs the bytes of `self` with those of `other`, in the order that [`Self::narrow`] undoes.
    unsafe fn pair_bytes(self, other: Self) -> [Self; 4];
    /// Clamps lanes to bytes. Each block of the result holds that block of each of the four `parts`.
    unsafe fn narrow(parts: [Self; 4]) -> Self;
    /// Rearranges the result of [`Self::narrow`], so that the parts follow one another.
    unsafe fn concatenate(self) -> Self;
    /// Rearranges the result of [`Self::narrow`], so that each lane holds one byte of each part.
    unsafe fn interleave(self) -> Self;

    /// Reads `LANES` items of `starts`, and a window of `plane` from the start of each window's first output.
    unsafe fn load_windows(plane: *const u8, starts: *const u32) -> Self;
    /// Pairs of bytes from windows. `picks` holds their places, each with a high byte of 0x80.
    unsafe fn pick(self, picks: Self) -> Self;
    /// Reads `LANES` items of `starts`, and 8 bytes of `plane` from each. Returns their first and second halves.
    unsafe fn gather(plane: *const u8, starts: *const u32) -> [Self; 2];
    /// Pairs of each lane's first two bytes, and of its last two.
    unsafe fn widen(self) -> [Self; 2];
}
