//! A jagged array, the storage of sparse row and column indexes.

/// Variable-length lists in one contiguous buffer.
#[derive(Debug)]
pub struct JaggedArray<T> {
    offsets: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> JaggedArray<T> {
    /// Groups `(list_index, item)` pairs into `n_lists` lists with a stable counting sort.
    pub fn new(n_lists: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut offsets = vec![0; n_lists + 2];
        pairs.clone().for_each(|(list_index, _)| offsets[list_index + 2] += 1);
        (2..offsets.len()).for_each(|list_index| offsets[list_index] += offsets[list_index - 1]);
        let mut items = vec![T::default(); offsets[n_lists + 1]];
        pairs.for_each(|(list_index, item)| {
            items[offsets[list_index + 1]] = item;
            offsets[list_index + 1] += 1;
        });
        Self { offsets, items }
    }

    #[inline(always)]
    pub fn get(&self, list_index: usize) -> &[T] {
        &self.items[self.offsets[list_index]..self.offsets[list_index + 1]]
    }

    pub fn n_items(&self) -> usize {
        self.items.len()
    }
}
