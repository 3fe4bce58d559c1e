//! A loop for stores whose addresses depend on loads.

/// The values of this many items fit in the general-purpose registers.
const BATCH_SIZE: usize = 8;

/// Calls `write(index, read(item))` for each of `items`, but makes several reads before
/// their writes. No write may change the result of a later read.
///
/// Where speculative store bypass is disabled, as on many virtual machines, a load waits for the
/// addresses of all earlier stores. A plain loop then runs at the latency of `read`.
#[inline(always)]
pub fn for_each_batched<I: Copy, T: Copy>(
    items: &[I],
    mut read: impl FnMut(I) -> T,
    mut write: impl FnMut(usize, T),
) {
    let (batches, remainder) = items.as_chunks::<BATCH_SIZE>();
    for (batch_index, &batch) in batches.iter().enumerate() {
        // The compiler does not unroll a loop over a large `write`, and then keeps `values` in memory.
        macro_rules! run_unrolled {
            ($($offset:literal)*) => {
                let values = [$(read(batch[$offset])),*];
                $(write(batch_index * BATCH_SIZE + $offset, values[$offset]);)*
            };
        }
        run_unrolled!(0 1 2 3 4 5 6 7);
    }
    for (index, &item) in (batches.len() * BATCH_SIZE..).zip(remainder) {
        write(index, read(item));
    }
}
