//! Bag-of-words encoding of text columns.
//!
//! A text column becomes one dense feature, its length in characters, and one sparse indicator
//! feature for each token of its vocabulary. The vocabulary has the tokens that occur in the most
//! rows, so it does not depend on the target.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::numeric::{EncodedFeature, NumericBuffer};
use super::raw_column::RawColumn;
use super::tokenizer::{Tokenizer, has_multiple_words};
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::memory::check_memory;

const MAX_VOCABULARY_SIZE: usize = 2048;
const MIN_DOCUMENT_FREQUENCY: u64 = 2;
/// Beyond this many distinct tokens, counting discards the rarest.
const MAX_COUNTED_TOKENS: usize = 1 << 20;
/// The number of counts that a partition contributes to a merged vocabulary.
const MAX_RETURNED_COUNTS: usize = 16 * MAX_VOCABULARY_SIZE;
/// In a smaller table, the values of an ordinary categorical column are mostly distinct too.
const MIN_DISTINCT_TEXTS: usize = 20;

/// Tokens with the number of rows that contain each.
pub type TokenCounts = Vec<(String, u64)>;

/// The vocabulary indices of each row's tokens, ascending, in CSR format.
pub struct TokenRows {
    pub indptr: Vec<i64>,
    pub indices: Vec<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "SerializedVocabulary")]
pub struct TextEncoder {
    tokens: Vec<Box<str>>,
    #[serde(skip)]
    index_by_token: HashMap<Box<str>, i32>,
}

#[derive(Deserialize)]
struct SerializedVocabulary {
    tokens: Vec<Box<str>>,
}

impl TryFrom<SerializedVocabulary> for TextEncoder {
    type Error = Error;

    fn try_from(SerializedVocabulary { tokens }: SerializedVocabulary) -> Result<Self> {
        let encoder = Self::from_tokens(tokens.iter().map(|token| &**token));
        ensure!(encoder.tokens.len() == tokens.len(), "a column has a duplicate token");
        Ok(encoder)
    }
}

impl TextEncoder {
    /// Builds a vocabulary in order of first occurrence in `tokens`.
    pub(super) fn from_tokens<'a>(tokens: impl Iterator<Item = &'a str>) -> Self {
        let mut encoder = Self { tokens: Vec::new(), index_by_token: HashMap::new() };
        for token in tokens {
            if !encoder.index_by_token.contains_key(token) {
                encoder.index_by_token.insert(token.into(), encoder.tokens.len() as i32);
                encoder.tokens.push(token.into());
            }
        }
        encoder
    }

    /// Selects the most frequent tokens, in descending order of frequency.
    pub fn from_counts(mut counts: TokenCounts) -> Self {
        counts.retain(|&(_, count)| count >= MIN_DOCUMENT_FREQUENCY);
        retain_most_frequent(&mut counts, MAX_VOCABULARY_SIZE);
        Self::from_tokens(counts.iter().map(|(token, _)| &**token))
    }

    pub fn tokens(&self) -> &[Box<str>] {
        &self.tokens
    }

    /// Finds the tokens of each row. A missing value has none.
    pub fn encode_tokens(&self, column: &RawColumn, executor: &Executor) -> Result<TokenRows> {
        let _reservation = column.reserve_per_row(size_of::<i64>())?;
        let mut rows = TokenRows { indptr: vec![0], indices: Vec::new() };
        let (mut tokenizer, mut row_indices) = (Tokenizer::default(), Vec::new());
        for value in column.iter() {
            executor.check_cancelled()?;
            tokenizer.visit_tokens(&value.to_label().unwrap_or_default(), |token| {
                row_indices.extend(self.index_by_token.get(token));
            });
            row_indices.sort_unstable();
            row_indices.dedup();
            if rows.indices.len() + row_indices.len() > rows.indices.capacity() {
                let byte_count = 2 * rows.indices.capacity() * size_of::<i32>();
                check_memory(byte_count, "has so many tokens that it", "Pass fewer rows.")?;
            }
            rows.indices.append(&mut row_indices);
            rows.indptr.push(rows.indices.len() as i64);
        }
        Ok(rows)
    }
}

/// Encodes each value's length in characters.
pub(super) fn encode_lengths(column: &RawColumn) -> Result<EncodedFeature> {
    let lengths = column.map_values(|value| {
        Ok(value.to_label().map_or(f32::NAN, |text| text.chars().count() as f32))
    })?;
    Ok(NumericBuffer::F32(lengths.into()).into())
}

/// Whether a column is free text: most of its values are distinct, and most of those have several
/// words. `codes` has each row's index into `strings`, or is negative for a missing value.
pub(super) fn is_free_text(strings: &[Box<str>], codes: &[i32]) -> bool {
    if strings.len() < MIN_DISTINCT_TEXTS {
        return false;
    }
    // Empty strings and placeholders such as "none" would otherwise hide a rarely filled column.
    let is_multi_word: Vec<bool> = strings.iter().map(|text| has_multiple_words(text)).collect();
    let distinct_count = is_multi_word.iter().filter(|&&flag| flag).count();
    let row_count = codes.iter().filter(|&&code| code >= 0 && is_multi_word[code as usize]).count();
    2 * distinct_count > strings.len().max(row_count)
}

/// Returns the most frequent tokens of `column`.
pub fn count_tokens(column: &RawColumn, executor: &Executor) -> Result<TokenCounts> {
    // Each token's row count, and the last row that contained it.
    let mut entries: HashMap<Box<str>, (u64, usize)> = HashMap::new();
    let mut tokenizer = Tokenizer::default();
    for (row, value) in column.iter().enumerate() {
        executor.check_cancelled()?;
        tokenizer.visit_tokens(&value.to_label().unwrap_or_default(), |token| {
            if let Some((count, last_row)) = entries.get_mut(token) {
                *count += u64::from(std::mem::replace(last_row, row) != row);
                return;
            }
            if entries.len() == MAX_COUNTED_TOKENS {
                let mut counts: Vec<u64> = entries.values().map(|&(count, _)| count).collect();
                let median = *counts.select_nth_unstable(MAX_COUNTED_TOKENS / 2).1;
                entries.retain(|_, (count, _)| *count > median);
            }
            entries.insert(token.into(), (1, row));
        });
    }
    let mut counts: TokenCounts =
        entries.into_iter().map(|(token, (count, _))| (token.into(), count)).collect();
    retain_most_frequent(&mut counts, MAX_RETURNED_COUNTS);
    Ok(counts)
}

/// Ties are broken by the token, so that the result does not depend on the row order.
fn retain_most_frequent(counts: &mut TokenCounts, max_len: usize) {
    counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    counts.truncate(max_len);
}
