//! A direct-mapped cache of category codes, keyed by a 128-bit tag that identifies a value exactly.
//!
//! Most columns repeat a few short values, so a typical row costs one hash of two words and one
//! comparison, with no branch on the value's length or on whether it is missing.

use arrow_buffer::NullBuffer;

use super::categorical::MISSING_CODE;
use crate::error::Result;

pub struct CodeCache {
    slots: Vec<(u128, i32)>,
}

impl CodeCache {
    /// The tag of a value that does not fit in 128 bits. Such values are never cached.
    pub const UNTAGGED: u128 = u128::MAX;
    const NULL_TAG: u128 = u128::MAX - 1;
    const VACANT_TAG: u128 = u128::MAX - 2;
    const MAX_SLOTS: usize = 4096;

    pub fn new(n_rows: usize) -> Self {
        let n_slots = (n_rows / 4).next_power_of_two().min(Self::MAX_SLOTS);
        Self { slots: vec![(Self::VACANT_TAG, MISSING_CODE); n_slots] }
    }

    /// Writes each row's code to `out`, calling `compute_code(row)` on a cache miss.
    #[inline(always)]
    pub fn write_codes(
        &mut self,
        tags: impl Iterator<Item = u128>,
        nulls: Option<&NullBuffer>,
        compute_code: &mut dyn FnMut(usize) -> Result<i32>,
        out: &mut [i32],
    ) -> Result<()> {
        let Some(nulls) = nulls else { return self.look_up_codes(tags, compute_code, out) };
        let (validity, bit_offset) = (nulls.validity(), nulls.offset());
        let tags = tags.zip(bit_offset..).map(|(tag, bit)| {
            std::hint::select_unpredictable(
                validity[bit / 8] >> (bit % 8) & 1 == 1,
                tag,
                Self::NULL_TAG,
            )
        });
        self.look_up_codes(tags, compute_code, out)
    }

    #[inline(always)]
    fn look_up_codes(
        &mut self,
        tags: impl Iterator<Item = u128>,
        compute_code: &mut dyn FnMut(usize) -> Result<i32>,
        out: &mut [i32],
    ) -> Result<()> {
        let slots = &mut self.slots[..];
        let slot_mask = slots.len() - 1;
        for (row, (code, tag)) in out.iter_mut().zip(tags).enumerate() {
            let hash = (tag as u64)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .wrapping_add(((tag >> 64) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f));
            let slot = &mut slots[(hash >> (64 - Self::MAX_SLOTS.ilog2())) as usize & slot_mask];
            if slot.0 == tag {
                *code = slot.1;
            } else {
                *code = compute_code(row)?;
                if tag != Self::UNTAGGED {
                    *slot = (tag, *code);
                }
            }
        }
        Ok(())
    }
}
