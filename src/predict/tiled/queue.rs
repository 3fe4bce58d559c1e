//! The scalar steps from the exits of each tree's top to the leaves, for one chunk of rows.
//!
//! All rows of a tile take the first steps together. Those that have not reached a leaf join a queue,
//! which mixes tiles and trees, so that the deepest rows never run alone.

use fearless_simd::{Simd, prelude::*, u32x16};

use super::keys::{StripColumn, TILE_ROWS, TILE_STRIPS};
use super::packed_trees::{IS_SPLIT, MAX_PACKED_NODES, NODE_INDEX_BITS, PackedNode, PackedTrees};
use super::top::{MAX_EXITS, TreeTop};
use crate::simd::{LANES, for_each_batched, lane_indices, mask_first_bits, prefetch};

/// A *slot* is `tree × CHUNK_ROWS + row`. It shares a `u32` with a node index.
pub const SLOT_COUNT: usize = 1 << (u32::BITS - NODE_INDEX_BITS);
pub const CHUNK_ROWS: usize = 1024;
const NODE_INDEX_MASK: u32 = MAX_PACKED_NODES as u32 - 1;
/// The traversals whose nodes stay in the general-purpose registers.
const GROUP_SIZE: usize = 8;
/// The queue advances whenever it has this many traversals, by this many steps.
const MIN_QUEUE_LEN: usize = 256;
const STEPS_PER_PASS: usize = 4;
const CAPACITY: usize = MIN_QUEUE_LEN + TILE_ROWS + LANES;

/// Until the queue is drained, all calls must pass the same trees and chunk, and tops of those trees.
pub struct TraversalQueue {
    /// `slot << NODE_INDEX_BITS | node`, for each unfinished traversal.
    entries: [u32; CAPACITY],
    len: usize,
    /// By position in `entries`: the offset of the row's first key in the chunk, and the node's link.
    row_offsets: [u32; CAPACITY],
    links: [u32; CAPACITY],
    finished_entries: [u32; CAPACITY],
    /// By slot, the leaf's index in the packed trees.
    pub leaves: Box<[u32; SLOT_COUNT]>,
}

impl Default for TraversalQueue {
    fn default() -> Self {
        Self {
            entries: [0; _],
            len: 0,
            row_offsets: [0; _],
            links: [0; _],
            finished_entries: [0; _],
            leaves: vec![0; SLOT_COUNT].try_into().expect("the lengths are equal"),
        }
    }
}

impl TraversalQueue {
    /// Starts the traversals of `tile` through one tree, into the slots from `first_slot`. Returns the
    /// number that are unfinished after `step_count` steps, during which it loads `prefetched`.
    #[inline(always)]
    pub fn add_tile<S: Simd>(
        &mut self,
        simd: S,
        (trees, top, step_count): (&PackedTrees, &TreeTop, usize),
        tile: &[StripColumn],
        first_slot: usize,
        prefetched: &[StripColumn],
    ) -> usize {
        assert!(tile.len() == TILE_STRIPS * trees.n_features());
        let nodes = self.leaves[first_slot..].first_chunk_mut().expect("a chunk has whole tiles");
        let links = self.links.first_chunk_mut().expect("the queue holds a tile");
        *nodes = top.evaluate_tile(simd, tile);
        let advance =
            if trees.has_missing() { advance_tile::<true> } else { advance_tile::<false> };
        // SAFETY: the exits are nodes of `trees`, and the length of `tile` was checked above.
        unsafe {
            advance((trees.nodes(), &top.exits), tile, step_count, (nodes, links), prefetched)
        };
        let start = self.len;
        let vectors = nodes.as_chunks::<LANES>().0.iter().zip(links.as_chunks::<LANES>().0);
        for (slot, (nodes, links)) in (first_slot as i32..).step_by(LANES).zip(vectors) {
            let slots = (lane_indices(simd) + slot).cast_unsigned();
            let entries = slots << NODE_INDEX_BITS | u32x16::from_slice(simd, nodes);
            let is_split = (u32x16::from_slice(simd, links) & IS_SPLIT).simd_ne(0).to_bitmask();
            self.len += append_lanes(entries, is_split, &mut self.entries[self.len..]);
        }
        self.len - start
    }

    /// Advances the queue until it has room for a tile or, with `drains`, is empty.
    #[inline(always)]
    pub fn advance_traversals<S: Simd>(
        &mut self,
        simd: S,
        trees: &PackedTrees,
        chunk: &[StripColumn],
        drains: bool,
    ) {
        while self.len >= if drains { 1 } else { MIN_QUEUE_LEN } {
            let (len, first) = (self.len, self.entries[0]);
            self.entries[len..][..LANES].fill(first);
            let vectors = self.entries.as_chunks::<LANES>().0[..len.div_ceil(LANES)].iter();
            for (entries, offsets) in vectors.zip(self.row_offsets.as_chunks_mut::<LANES>().0) {
                let rows = (u32x16::from_slice(simd, entries) >> NODE_INDEX_BITS)
                    & (CHUNK_ROWS as u32 - 1);
                let lanes = rows & (LANES as u32 - 1);
                ((rows - lanes) * trees.n_features() as u32 + lanes).store_slice(offsets);
            }
            let advance = if trees.has_missing() {
                advance_entries::<true>
            } else {
                advance_entries::<false>
            };
            let entries = &mut self.entries[..len.next_multiple_of(GROUP_SIZE)];
            // SAFETY: each entry has a node of `trees` and a row of `chunk`, whose strips have
            // `trees.n_features()` columns. The padding copies the first entry.
            unsafe { advance(trees.nodes(), chunk, entries, &self.row_offsets, &mut self.links) };
            self.remove_finished(simd);
        }
    }

    #[inline(always)]
    fn remove_finished<S: Simd>(&mut self, simd: S) {
        let (mut kept_count, mut finished_count) = (0, 0);
        for start in (0..self.len).step_by(LANES) {
            let entries = u32x16::from_slice(simd, &self.entries[start..][..LANES]);
            let links = u32x16::from_slice(simd, &self.links[start..][..LANES]);
            let (is_split, is_valid) = (
                (links & IS_SPLIT).simd_ne(0).to_bitmask(),
                u64::from(mask_first_bits(self.len - start)),
            );
            kept_count +=
                append_lanes(entries, is_split & is_valid, &mut self.entries[kept_count..]);
            let finished = &mut self.finished_entries[finished_count..];
            finished_count += append_lanes(entries, !is_split & is_valid, finished);
        }
        self.len = kept_count;
        let leaves = &mut *self.leaves;
        for_each_batched(
            &self.finished_entries[..finished_count],
            |entry| entry,
            |_, entry| leaves[(entry >> NODE_INDEX_BITS) as usize] = entry & NODE_INDEX_MASK,
        );
    }
}

/// Writes the lanes whose `bits` are set to the start of `out`, and returns their number.
#[inline(always)]
fn append_lanes<S: Simd>(values: u32x16<S>, bits: u64, out: &mut [u32]) -> usize {
    let (simd, values, width, mut count) = (values.simd, values.to_array(), S::u32s::LEN, 0);
    for (part, values) in values.chunks_exact(width).enumerate() {
        let bits = bits >> (part * width) & u64::from(mask_first_bits(width));
        let kept = S::u32s::from_slice(simd, values).compress(S::mask32s::from_bitmask(simd, bits));
        kept.store_slice(&mut out[count..][..width]);
        count += bits.count_ones() as usize;
    }
    count
}

/// Takes `step_count` steps from each of `indices`, and writes the links of the final nodes.
/// `get_key` receives a position in `indices` and a key offset.
///
/// # Safety
/// `indices` must be nodes of the packed trees in `nodes`.
#[inline(always)]
unsafe fn advance_group<const HAS_MISSING: bool>(
    nodes: &[PackedNode],
    indices: &mut [usize; GROUP_SIZE],
    step_count: usize,
    get_key: impl Fn(usize, u32) -> u32,
    links: &mut [u32; GROUP_SIZE],
) {
    for _ in 0..step_count {
        for (position, index) in indices.iter_mut().enumerate() {
            // SAFETY: the children of a packed node are in range.
            let node = unsafe { *nodes.get_unchecked(*index) };
            *index = node.select_child::<HAS_MISSING>(get_key(position, node.key_offset()));
        }
    }
    for (link, &index) in links.iter_mut().zip(&*indices) {
        // SAFETY: as above.
        *link = unsafe { nodes.get_unchecked(index) }.link;
    }
}

/// Replaces each row's ruled-out exits in `states` with its node after `step_count` more steps.
///
/// # Safety
/// `exits` must be nodes of the packed trees in `nodes`, and `tile` must have their features.
#[inline(never)]
unsafe fn advance_tile<const HAS_MISSING: bool>(
    (nodes, exits): (&[PackedNode], &[u32; MAX_EXITS]),
    tile: &[StripColumn],
    step_count: usize,
    (states, links): (&mut [u32; TILE_ROWS], &mut [u32; TILE_ROWS]),
    prefetched: &[StripColumn],
) {
    let groups = states.as_chunks_mut::<GROUP_SIZE>().0.iter_mut().zip(links.as_chunks_mut().0);
    for (group, (states, links)) in groups.enumerate() {
        let part = |group: usize| group * prefetched.len() / (TILE_ROWS / GROUP_SIZE);
        prefetched[part(group)..part(group + 1)].iter().for_each(|column| prefetch(column));
        let row = group * GROUP_SIZE;
        let keys = &tile[row / LANES * (tile.len() / TILE_STRIPS)..].as_flattened()[row % LANES..];
        let mut indices =
            states.map(|bits| exits[bits.trailing_ones() as usize % MAX_EXITS] as usize);
        // SAFETY: a key offset is the start of a column, and the row is below `LANES`.
        unsafe {
            let get_key = |lane: usize, offset: u32| *keys.get_unchecked(offset as usize + lane);
            advance_group::<HAS_MISSING>(nodes, &mut indices, step_count, get_key, links);
        }
        *states = indices.map(|index| index as u32);
    }
}

/// # Safety
/// `entries` must have nodes of the packed trees in `nodes`. `row_offsets` must point into the first
/// column of a strip of `chunk`, which must have their features.
#[inline(never)]
unsafe fn advance_entries<const HAS_MISSING: bool>(
    nodes: &[PackedNode],
    chunk: &[StripColumn],
    entries: &mut [u32],
    row_offsets: &[u32],
    links: &mut [u32],
) {
    let outputs = entries.as_chunks_mut::<GROUP_SIZE>().0.iter_mut().zip(links.as_chunks_mut().0);
    for ((entries, links), row_offsets) in outputs.zip(row_offsets.as_chunks::<GROUP_SIZE>().0) {
        let mut indices = entries.map(|entry| (entry & NODE_INDEX_MASK) as usize);
        // SAFETY: adding a key offset moves to another column of the same strip.
        unsafe {
            let get_key = |position: usize, offset: u32| {
                *chunk.as_flattened().get_unchecked((offset + row_offsets[position]) as usize)
            };
            advance_group::<HAS_MISSING>(nodes, &mut indices, STEPS_PER_PASS, get_key, links);
        }
        for (entry, index) in entries.iter_mut().zip(indices) {
            *entry = *entry & !NODE_INDEX_MASK | index as u32;
        }
    }
}
