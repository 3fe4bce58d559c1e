//! Matches a value to a category that has the same meaning but another string representation.

use hashbrown::HashMap;

use super::categorical::UNSEEN_CODE;
use super::value::RawValue;

/// A dtype-independent identity of a category.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum CategoryAlias {
    /// A number's canonical string: `7` for `007`.
    Number(String),
    /// The bits of a non-integer that float32 represents exactly.
    Float32(u32),
    /// The bits of any non-integer, rounded to float32.
    Rounded(u32),
    /// An interval with canonical bounds: `(0, 10]` for `(0.0, 10.0]`.
    Interval(String),
}

/// Category codes by alias. An alias that two categories share matches neither.
#[derive(Clone, Debug)]
pub struct CategoryAliases {
    codes: HashMap<CategoryAlias, i32>,
    /// Whether the categories were numbers at fit, so that a string matches by numeric value.
    is_numeric: bool,
}

impl CategoryAliases {
    pub fn new(categories: &[Box<str>], is_numeric: bool) -> Self {
        let mut codes = HashMap::new();
        for (category, code) in categories.iter().zip(0..) {
            let number = RawValue::parse_number(category);
            let rounded = number.and_then(round_to_float32);
            let aliases = [
                number.and_then(make_number_alias),
                rounded.map(|(bits, _)| CategoryAlias::Rounded(bits)),
                rounded
                    .and_then(|(bits, is_exact)| is_exact.then_some(CategoryAlias::Float32(bits))),
                make_interval_alias(category),
            ];
            for alias in aliases.into_iter().flatten() {
                codes.entry(alias).and_modify(|existing| *existing = UNSEEN_CODE).or_insert(code);
            }
        }
        Self { codes, is_numeric }
    }

    pub fn find_code(&self, value: RawValue<&str>) -> Option<i32> {
        let find = |alias: Option<CategoryAlias>| self.codes.get(&alias?).copied();
        let number = match value {
            RawValue::String(string) if self.is_numeric => RawValue::parse_number(string)?,
            RawValue::String(string) => return find(make_interval_alias(string)),
            _ => value.is_number().then_some(value)?,
        };
        // Two non-integers match if one equals the other rounded to float32.
        let float32_alias = round_to_float32(number).map(|(bits, is_exact)| {
            if is_exact { CategoryAlias::Rounded(bits) } else { CategoryAlias::Float32(bits) }
        });
        find(make_number_alias(number)).or_else(|| find(float32_alias))
    }
}

fn make_number_alias(number: RawValue<&str>) -> Option<CategoryAlias> {
    Some(CategoryAlias::Number(number.to_label()?.into()))
}

/// Returns the float32 bits and whether they are exact; `None` for integers, which may be
/// identifiers.
fn round_to_float32(number: RawValue<&str>) -> Option<(u32, bool)> {
    let RawValue::Float(number) = number else { return None };
    let rounded = number as f32;
    (rounded.fract().abs() > 0.0).then(|| (rounded.to_bits(), f64::from(rounded) == number))
}

/// pandas turns the integer bounds of intervals into floats when a batch has a missing value.
fn make_interval_alias(string: &str) -> Option<CategoryAlias> {
    let bounds = string.strip_prefix(['(', '['])?.strip_suffix([')', ']'])?;
    let (left, right) = bounds.split_once(", ")?;
    let [left, right] = [left, right].map(|bound| RawValue::parse_number(bound)?.to_label());
    let (opening, closing) = (&string[..1], &string[string.len() - 1..]);
    Some(CategoryAlias::Interval(format!("{opening}{}, {}{closing}", left?, right?)))
}
