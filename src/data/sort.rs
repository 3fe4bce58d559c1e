//! Branchless LSD radix sort of `key << 32 | index` pairs, and a branchless stable partition.

use crate::simd::for_each_batched;

const DIGIT_BITS: u32 = 11;
/// Below this many pairs, clearing the radix counters costs more than comparing.
const MIN_RADIX_SORT_LEN: usize = 96;
/// The same limit for keys of more than 24 bits, which take four passes.
const MIN_WIDE_RADIX_SORT_LEN: usize = 1024;

/// Sorts `pairs` by key. They must be in ascending index order, with every key below `2^key_bits`.
pub fn sort_by_high_half(pairs: &mut Vec<u64>, key_bits: u32, scratch: &mut Vec<u64>) {
    if pairs.len() < if key_bits > 24 { MIN_WIDE_RADIX_SORT_LEN } else { MIN_RADIX_SORT_LEN } {
        return pairs.sort_unstable();
    }
    let pass_count = key_bits.div_ceil(DIGIT_BITS.min(pairs.len().ilog2() + 1));
    let digit_bits = key_bits.div_ceil(pass_count.max(1));
    let get_digit = |pair: u64, pass: u32| {
        (pair >> 32 >> (pass * digit_bits)) as usize & ((1 << digit_bits) - 1)
    };
    scratch.resize(pairs.len(), 0);
    let mut starts = vec![0u32; 1 << digit_bits];
    for pass in 0..pass_count {
        starts.fill(0);
        for_each_batched(pairs, |pair| get_digit(pair, pass), |_, digit| starts[digit] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += std::mem::replace(start, total);
        }
        let (source, sorted) = (&pairs[..], &mut scratch[..]);
        let take_index = |pair: u64| {
            let start = &mut starts[get_digit(pair, pass)];
            std::mem::replace(start, *start + 1) as usize
        };
        for_each_batched(source, take_index, |from, to| sorted[to] = source[from]);
        std::mem::swap(pairs, scratch);
    }
}

/// Stably moves the items that satisfy `goes_left` to the front, and returns their count.
#[inline(always)]
pub fn partition_stable<T: Copy>(
    items: &mut [T],
    scratch: &mut [T],
    goes_left: impl Fn(T) -> bool,
) -> usize {
    let mut n_left = 0;
    for index in 0..items.len() {
        let item = items[index];
        (items[n_left], scratch[index - n_left]) = (item, item);
        n_left += usize::from(goes_left(item));
    }
    let right = &mut items[n_left..];
    right.copy_from_slice(&scratch[..right.len()]);
    n_left
}
