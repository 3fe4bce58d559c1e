//! An index of a subset of the training rows.

/// Maps row indices to positions in a sorted subset, in memory proportional to the subset's size.
#[derive(Debug)]
pub(super) struct RowSubsetIndex {
    pub rows: Vec<u32>,
    /// The start in `rows` of each block of equal `row >> shift`.
    starts: Vec<u32>,
    shift: u32,
}

impl RowSubsetIndex {
    pub fn new(rows: &[u32], n_rows: usize) -> Self {
        let shift = (n_rows / rows.len()).ilog2() + 1;
        let mut starts = vec![0; (n_rows >> shift) + 2];
        rows.iter().for_each(|&row| starts[(row >> shift) as usize + 1] += 1);
        (1..starts.len()).for_each(|block| starts[block] += starts[block - 1]);
        Self { rows: rows.to_vec(), starts, shift }
    }

    pub fn find_position(&self, row: u32) -> Option<u32> {
        let block = (row >> self.shift) as usize;
        let (start, end) = (self.starts[block], self.starts[block + 1]);
        Some(start + self.rows[start as usize..end as usize].binary_search(&row).ok()? as u32)
    }
}
