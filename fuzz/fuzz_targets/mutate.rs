//! A structure-aware mutator that keeps length fields valid, so that insertions and deletions reach
//! the tree decoder.

use libfuzzer_sys::fuzzer_mutate;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The length of the magic bytes and the format version.
const PREAMBLE_BYTES: usize = 12;
const MAX_GROWTH_BYTES: usize = 64;

#[derive(Deserialize)]
struct Header {
    sections: Vec<Section>,
}

#[derive(Deserialize)]
struct Section {
    length: usize,
    forest: Option<Box<RawValue>>,
}

/// Mutates the first `size` bytes of `data`, and returns the new size.
pub fn mutate_file(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    match mutate_one_segment(&data[..size], seed as usize / 4) {
        Some(file) if !seed.is_multiple_of(4) && file.len() <= max_size => {
            data[..file.len()].copy_from_slice(&file);
            file.len()
        }
        _ => fuzzer_mutate(data, size, max_size),
    }
}

/// Builds a file with only the first ensemble, mutating either its metadata or one tree.
fn mutate_one_segment(mut file: &[u8], choice: usize) -> Option<Vec<u8>> {
    let preamble = file.split_off(..PREAMBLE_BYTES)?;
    let length = usize::from_le_bytes(file.split_off(..8)?.try_into().ok()?);
    let header: Header = serde_json::from_slice(file.split_off(..length)?).ok()?;
    let (metadata, mut section) = header.sections.iter().find_map(|section| {
        let bytes = file.split_off(..section.length)?;
        Some((section.forest.as_ref()?.get(), bytes))
    })?;
    let tree_count = read_varint(&mut section)?;
    let lengths: Vec<_> =
        (0..tree_count).map(|_| read_varint(&mut section)).collect::<Option<_>>()?;
    let mut segments = vec![metadata.as_bytes().to_vec()];
    for length in lengths {
        segments.push(section.split_off(..length)?.to_vec());
    }

    let segment = &mut segments[choice % (tree_count + 1)];
    let size = segment.len();
    segment.resize(size + MAX_GROWTH_BYTES, 0);
    let size = fuzzer_mutate(segment, size, size + MAX_GROWTH_BYTES);
    segment.truncate(size);

    let (metadata, trees) = segments.split_first()?;
    let lengths = [tree_count].into_iter().chain(trees.iter().map(Vec::len));
    let section = Vec::from_iter(lengths.flat_map(encode_varint).chain(trees.concat()));
    let header_prefix =
        format!(r#"{{"sections":[{{"name":"0","length":{},"forest":"#, section.len());
    let header = [header_prefix.as_bytes(), metadata, b"}]}"].concat();
    Some([preamble, &header.len().to_le_bytes(), &header, &section, &[0; 4]].concat())
}

fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().position(|&byte| byte < 0x80)?;
    let groups = bytes.split_off(..=last)?.iter().rev();
    Some(groups.fold(0, |value, &byte| value << 7 | usize::from(byte & 0x7F)))
}

fn encode_varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
