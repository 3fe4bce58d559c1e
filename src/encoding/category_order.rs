//! Category ordering: the canonical sort of labels, and the merge of declared orders.
//!
//! The canonical order depends only on the labels, and trees may split on it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::value::RawValue;

/// Topologically sorts `0..count`, consistently with each of `orders`; `None` if they conflict.
/// Ties go to the lowest index.
pub fn merge_orders(count: usize, orders: &[Vec<usize>]) -> Option<Vec<usize>> {
    let (mut successors, mut in_degrees) = (vec![Vec::new(); count], vec![0usize; count]);
    for pair in orders.iter().flat_map(|order| order.windows(2)) {
        successors[pair[0]].push(pair[1]);
        in_degrees[pair[1]] += 1;
    }
    let mut ready: BinaryHeap<_> =
        (0..count).filter(|&index| in_degrees[index] == 0).map(Reverse).collect();
    let mut merged = Vec::with_capacity(count);
    while let Some(Reverse(index)) = ready.pop() {
        merged.push(index);
        for &successor in &successors[index] {
            in_degrees[successor] -= 1;
            if in_degrees[successor] == 0 {
                ready.push(Reverse(successor));
            }
        }
    }
    (merged.len() == count).then_some(merged)
}

/// Returns the indices that sort `labels`: numerically if all are numbers, else in natural order.
pub fn argsort_categories(labels: &[Box<str>]) -> Vec<usize> {
    let numbers = labels.iter().map(|label| match RawValue::parse_number(label)? {
        RawValue::Integer(number) => Some((number as f64, number)),
        RawValue::Float(number) => Some((number, number as i128)),
        _ => None,
    });
    let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else {
        return argsort_natural(labels);
    };
    let mut entries: Vec<_> = numbers.into_iter().zip(labels).zip(0..).collect();
    entries.sort_unstable_by(|a, b| a.0.partial_cmp(&b.0).expect("no category is NaN"));
    entries.into_iter().map(|(_, index)| index).collect()
}

/// Byte order, except that runs of digits compare as numbers: `item2` comes before `item10`.
fn argsort_natural(labels: &[Box<str>]) -> Vec<usize> {
    let (mut keys, mut offsets) = (Vec::new(), vec![0]);
    for label in labels {
        write_natural_key(label, &mut keys);
        offsets.push(keys.len());
    }
    let get_key = |index: usize| &keys[offsets[index]..offsets[index + 1]];
    // Compare the 16 bytes after the common prefix first, which avoids most cache misses.
    let count_common_bytes =
        |index| get_key(0).iter().zip(get_key(index)).take_while(|(a, b)| a == b).count();
    let prefix_len = (0..labels.len()).map(count_common_bytes).min().unwrap_or(0);
    let abbreviate_key = |index| {
        let mut abbreviated = [0; 16];
        abbreviated
            .iter_mut()
            .zip(&get_key(index)[prefix_len..])
            .for_each(|(out, byte)| *out = *byte);
        u128::from_be_bytes(abbreviated)
    };
    let mut entries: Vec<_> =
        (0..labels.len()).map(|index| (abbreviate_key(index), index)).collect();
    let get_full_key = |index: usize| (get_key(index), &labels[index]);
    entries.sort_unstable_by(|a, b| {
        a.0.cmp(&b.0).then_with(|| get_full_key(a.1).cmp(&get_full_key(b.1)))
    });
    entries.into_iter().map(|(_, index)| index).collect()
}

/// Appends the sort key of `label`, in which each run of digits becomes `0`, the number of
/// significant digits, and those digits.
fn write_natural_key(label: &str, key: &mut Vec<u8>) {
    for run in label.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if !run[0].is_ascii_digit() {
            key.extend(run);
            continue;
        }
        let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
        key.push(b'0');
        key.extend(std::iter::repeat_n(u8::MAX, digits.len() / 255));
        key.push((digits.len() % 255) as u8);
        key.extend(digits);
    }
}
