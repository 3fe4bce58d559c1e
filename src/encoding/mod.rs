//! Column encoding: converts raw input columns to numeric features and category codes.
//!
//! Every input container is first converted to a [`RawColumn`]. [`ColumnEncoder::fit_encode`]
//! infers the column type and fits an encoder, which [`ColumnEncoder::encode_column`] applies at
//! predict time. The fitted encoder depends on neither the container nor the row order.
//!
//! Categories are ordinal-encoded in `categorical.rs`, dates are expanded in `datetime.rs`, text
//! becomes a bag of words in `text.rs`, and numbers pass through `numeric.rs`. `merge.rs` combines
//! encoders fitted on separate partitions.

mod arrow;
mod arrow_strings;
mod categorical;
mod category_aliases;
mod category_order;
mod code_cache;
mod column_encoder;
mod date_parts;
mod datetime;
mod merge;
mod numeric;
mod raw_column;
mod string_parsing;
mod text;
mod time;
mod time_zone;
mod tokenizer;
mod value;

pub use self::arrow::ArrowChunk;
pub use self::arrow_strings::ArrowStrings;
pub use self::categorical::{CategoryEncoder, MISSING_CODE, UNSEEN_CODE};
pub use self::column_encoder::{ColumnEncoder, TypeHint};
pub use self::date_parts::DatePart;
pub use self::datetime::DatetimeEncoder;
pub use self::numeric::{EncodedFeature, NumericBuffer};
pub use self::raw_column::{ChunkValues, ColumnChunk, RawColumn};
pub use self::text::{TextEncoder, TokenCounts, count_tokens};
pub use self::time::{TemporalUnit, TimeResolution, TimeValue};
pub use self::time_zone::{ColumnTimeZone, TZDB_DIRECTORY};
pub use self::value::RawValue;
