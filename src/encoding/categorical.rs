//! Ordinal encoding of categorical columns.
//!
//! A category is identified by its [label](RawValue::to_label), a canonical string, and its code is
//! the index of that label. Fitting assigns codes in order of first occurrence, then sorts the
//! labels (`category_order.rs`) so that codes do not depend on the row order. At predict time, a
//! value with no matching label or alias (`category_aliases.rs`) gets [`UNSEEN_CODE`].

use std::sync::OnceLock;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::category_aliases::CategoryAliases;
use super::category_order::{argsort_categories, merge_orders};
use super::raw_column::RawColumn;
use super::value::RawValue;
use crate::data::MAX_CATEGORIES;
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::memory::check_memory;

pub const MISSING_CODE: i32 = -1;
/// The code of a category that did not occur in the training data.
pub const UNSEEN_CODE: i32 = -2;
/// Memory per category: its map entry, list entry and sort key, excluding the label's bytes.
const BYTES_PER_CATEGORY: usize = 200;

/// A bidirectional mapping between category labels and the codes `0..n_categories`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "SerializedCategories")]
pub struct CategoryEncoder {
    #[serde(rename = "spellings")]
    labels: Vec<Box<str>>,
    /// Whether every category was a number in the training data.
    #[serde(rename = "numeric")]
    is_numeric: bool,
    #[serde(skip)]
    code_by_label: HashMap<Box<str>, i32>,
    /// Built lazily, for the first value that matches no label exactly.
    #[serde(skip)]
    aliases: OnceLock<CategoryAliases>,
}

#[derive(Deserialize)]
struct SerializedCategories {
    #[serde(rename = "spellings")]
    labels: Vec<Box<str>>,
    #[serde(rename = "numeric")]
    is_numeric: bool,
}

impl TryFrom<SerializedCategories> for CategoryEncoder {
    type Error = Error;

    fn try_from(SerializedCategories { labels, is_numeric }: SerializedCategories) -> Result<Self> {
        ensure!(
            labels.len() <= MAX_CATEGORIES,
            "a column has more than {MAX_CATEGORIES} categories"
        );
        let code_by_label: HashMap<_, _> = labels.iter().cloned().zip(0..).collect();
        ensure!(code_by_label.len() == labels.len(), "a column has a duplicate category");
        Ok(Self { labels, is_numeric, code_by_label, ..Self::default() })
    }
}

impl CategoryEncoder {
    /// The categories in order of first occurrence, and each row's code.
    pub(super) fn collect_categories(
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<(Self, Vec<i32>)> {
        let mut encoder = Self { is_numeric: true, ..Self::default() };
        let codes = column.compute_codes(&mut |value| {
            executor.check_cancelled().and_then(|()| encoder.insert_category(value))
        })?;
        Ok((encoder, codes))
    }

    /// The categories of an ordered categorical, in an order that agrees with every chunk's.
    pub(super) fn from_declared_order(column: &RawColumn) -> Result<Self> {
        Self::merge_ordered(column.chunks.iter().map(|chunk| chunk.iter_dictionary()))
    }

    /// Builds the union of `sequences`, in an order consistent with each of them.
    pub(super) fn merge_ordered<'a>(
        sequences: impl Iterator<Item = impl Iterator<Item = RawValue<&'a str>>>,
    ) -> Result<Self> {
        let mut encoder = Self { is_numeric: true, ..Self::default() };
        let mut orders: Vec<Vec<usize>> = Vec::new();
        for sequence in sequences {
            let codes: Vec<_> =
                sequence.map(|value| encoder.insert_category(value)).collect::<Result<_>>()?;
            // A dictionary may repeat a value, or hold a null.
            let mut seen = HashSet::new();
            let unique_codes = codes.into_iter().filter(|&code| code >= 0 && seen.insert(code));
            orders.push(unique_codes.map(|code| code as usize).collect());
            orders.dedup();
        }
        let order = merge_orders(encoder.n_categories(), &orders)
            .ok_or_else(|| Error::Invalid("declares different orders of its categories".into()))?;
        encoder.reorder_categories(&order, &mut []);
        Ok(encoder)
    }

    /// Builds the encoder that fitting on the union of the training data of `encoders` would give.
    pub(super) fn merge_encoders(encoders: &[&Self]) -> Result<Self> {
        let is_numeric = encoders.iter().all(|other| other.is_numeric);
        let mut encoder = Self::default();
        let mut labels = encoders.iter().flat_map(|other| &other.labels);
        labels.try_for_each(|label| encoder.insert_category(RawValue::String(label)).map(drop))?;
        encoder.sort_categories(&mut []);
        Ok(Self { is_numeric, ..encoder })
    }

    /// Maps each code of this encoder to its code in `superset`; `None` if `superset` lacks a
    /// category.
    pub fn map_codes_to(&self, superset: &Self) -> Option<Vec<u32>> {
        self.labels.iter().map(|label| Some(*superset.code_by_label.get(label)? as u32)).collect()
    }

    /// Returns the code of `value`, adding a category if its label is new.
    fn insert_category(&mut self, value: RawValue<&str>) -> Result<i32> {
        let Some(label) = value.to_label() else { return Ok(MISSING_CODE) };
        self.is_numeric &= value.is_number();
        if let Some(&code) = self.code_by_label.get(&*label) {
            return Ok(code);
        }
        ensure!(self.n_categories() < MAX_CATEGORIES, "has more than {MAX_CATEGORIES} categories");
        if self.n_categories() == self.labels.capacity() {
            // The capacity doubles. Each string is stored twice, and once more while sorting.
            let string_bytes: usize = self.labels.iter().map(|string| string.len()).sum();
            let byte_count = 2 * self.n_categories() * BYTES_PER_CATEGORY + 4 * string_bytes;
            check_memory(byte_count, "has so many categories that it", "")?;
        }
        let code = self.n_categories() as i32;
        self.code_by_label.insert(Box::from(&*label), code);
        self.labels.push(label.into());
        Ok(code)
    }

    /// Puts the categories in their canonical order, and updates `codes` to match.
    pub(super) fn sort_categories(&mut self, codes: &mut [i32]) {
        self.reorder_categories(&argsort_categories(&self.labels), codes);
    }

    /// Moves category `order[i]` to index `i`, and updates `codes` to match.
    fn reorder_categories(&mut self, order: &[usize], codes: &mut [i32]) {
        let labels = &mut self.labels;
        let mut new_codes = vec![MISSING_CODE; order.len() + 1];
        order.iter().zip(0..).for_each(|(&old, new)| new_codes[old + 1] = new);
        *labels = order.iter().map(|&old| std::mem::take(&mut labels[old])).collect();
        let remap_code = |code: &mut i32| *code = new_codes[(*code - MISSING_CODE) as usize];
        self.code_by_label.values_mut().for_each(remap_code);
        codes.iter_mut().for_each(remap_code);
    }

    pub(super) fn as_strings(&self) -> &[Box<str>] {
        &self.labels
    }

    pub fn n_categories(&self) -> usize {
        self.labels.len()
    }

    /// Iterates over the categories in code order: as numbers if `is_numeric`, otherwise as
    /// strings.
    pub fn iter(&self) -> impl Iterator<Item = RawValue<&str>> {
        self.labels.iter().map(|label| {
            let number = self.is_numeric.then(|| RawValue::parse_number(label)).flatten();
            number.unwrap_or(RawValue::String(label))
        })
    }

    /// Returns each row's code, which may be [`MISSING_CODE`] or [`UNSEEN_CODE`].
    pub(super) fn encode_column(
        &self,
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<Vec<i32>> {
        column.compute_codes(&mut |value| executor.check_cancelled().map(|()| self.get_code(value)))
    }

    #[inline]
    fn get_code(&self, value: RawValue<&str>) -> i32 {
        let Some(label) = value.to_label() else { return MISSING_CODE };
        let find_alias = || match value {
            // Only a number or an interval has an alias.
            RawValue::String(string) if !(self.is_numeric || string.starts_with(['(', '['])) => {
                None
            }
            _ => self
                .aliases
                .get_or_init(|| CategoryAliases::new(&self.labels, self.is_numeric))
                .find_code(value),
        };
        self.code_by_label.get(&*label).copied().or_else(find_alias).unwrap_or(UNSEEN_CODE)
    }
}
