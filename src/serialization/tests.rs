//! Tests that serialization is lossless, and that corrupted files never cause a panic.

use std::sync::Arc;

use super::bytes::{ByteReader, ByteWriter};
use super::container::{SectionContent, decode_file, encode_file};
use crate::data::{KeyEncoding, OrderedKey, OutputKind};
use crate::executor::Executor;
use crate::model::{
    CategoryOrders, CriterionKind, LeafEntry, LeafStatistics, Node, ScaleFactors, Tree,
    TreeEnsemble, TreeParts,
};
use crate::rng::{Rng, RngStream, splitmix64};

const KEY_ENCODINGS: [KeyEncoding; 3] = [
    KeyEncoding::Float,
    KeyEncoding::Integer { origin: -(1 << 63) - 1 },
    KeyEncoding::Categorical { n_categories: 4 },
];

/// Generates a random tree with every node type and with extreme field values.
fn generate_tree(output_kind: OutputKind, rng: &mut Rng) -> Arc<Tree> {
    let (mut nodes, mut entries, mut leaves) = (Vec::new(), Vec::new(), LeafStatistics::default());
    let (mut n_allocated, has_impurities) = (1, rng.next_below(2) == 0);
    while nodes.len() < n_allocated {
        let index = nodes.len() as u32;
        if n_allocated < 30 && rng.next_below(3) > 0 {
            let value = splitmix64(rng.next_below(1 << 30) as u64) << rng.next_below(64);
            let threshold = [value.max(1), (!value).max(1), OrderedKey::MAX][rng.next_below(3)];
            let (feature, missing_goes_right) = (rng.next_below(3) as u32, rng.next_below(2) == 0);
            nodes.push(Node::new_split(feature, threshold, missing_goes_right, n_allocated as u32));
            n_allocated += 2;
            continue;
        }
        let len = rng.next_below(3) as u32;
        nodes.push(match output_kind {
            OutputKind::Value => Node::new_value_leaf(index, rng.next_f64() - 0.5),
            _ if len == 0 => Node::new_entries_leaf(index, rng.next_below(3) as u32, 0),
            _ => {
                entries.extend((0..len).map(|output| LeafEntry { output, value: rng.next_f64() }));
                Node::new_entries_leaf(index, entries.len() as u32 - len, len)
            }
        });
        leaves.row_counts.push([1, 300, u32::MAX][rng.next_below(3)]);
        leaves.weights.push([1.0, 301.0, 0.1, 1e30][rng.next_below(4)]);
        leaves.impurities.extend(has_impurities.then(|| [0.0, rng.next_f64()][rng.next_below(2)]));
    }
    let category_orders = CategoryOrders::new(&KEY_ENCODINGS, [(2, &[0, 3, 0, 1, 2][..])]).unwrap();
    let scales = ScaleFactors { weight: 1e-300, target: 8.0 };
    let parts = TreeParts {
        nodes,
        entries,
        leaves,
        split_statistics: Vec::new(),
        category_orders,
        category_sets: Default::default(),
        scales,
        precision_losses: Vec::new(),
    };
    Arc::new(Tree::new(parts, &KEY_ENCODINGS, output_kind).unwrap())
}

fn generate_sections(seed: u64) -> Vec<(String, SectionContent<'static>)> {
    let mut rng = Rng::new(seed, RngStream::Bag, 0);
    let mut generate_ensemble = |output_kind, criterion| {
        let trees = (0..2).map(|_| generate_tree(output_kind, &mut rng)).collect();
        SectionContent::Ensemble(TreeEnsemble::new(trees, KEY_ENCODINGS.into(), criterion).unwrap())
    };
    vec![
        ("values".into(), generate_ensemble(OutputKind::Value, CriterionKind::SquaredError)),
        ("empty".into(), SectionContent::Bytes(b"")),
        ("classes".into(), generate_ensemble(OutputKind::Classes(3), CriterionKind::Entropy)),
        ("note".into(), SectionContent::Bytes(b"anything")),
    ]
}

#[test]
fn sections_round_trip() {
    let executor = Executor::new(1);
    for seed in 0..300 {
        let sections = generate_sections(seed);
        let file = encode_file(&sections, &executor).unwrap().concat();
        assert_eq!(decode_file(&file, &executor).unwrap(), sections);
    }
}

#[test]
fn corruption_with_valid_checksum_is_rejected_or_decodes_to_valid_model() {
    let executor = Executor::new(1);
    let file = encode_file(&generate_sections(1), &executor).unwrap().concat();
    let body_len = file.len() - 4;
    for offset in 0..body_len {
        for xor_mask in [1, 2, 16, 0x7F, 0x80, 0xFF] {
            let mut corrupted = file.clone();
            corrupted[offset] ^= xor_mask;
            assert!(decode_file(&corrupted, &executor).is_err());
            let checksum = crc32fast::hash(&corrupted[..body_len]);
            corrupted[body_len..].copy_from_slice(&checksum.to_le_bytes());
            if let Ok(sections) = decode_file(&corrupted, &executor) {
                let reencoded = encode_file(&sections, &executor).unwrap().concat();
                assert_eq!(decode_file(&reencoded, &executor).unwrap(), sections);
            }
        }
    }
}

#[test]
fn integers_of_every_bit_length_round_trip() {
    for value in
        (0..=64).flat_map(|bits| [u64::MAX.unbounded_shl(bits), u64::MAX.unbounded_shr(bits)])
    {
        let mut writer = ByteWriter::default();
        writer.write_varint(value);
        writer.write_trimmed_u64(value);
        let mut reader = ByteReader(&writer.0);
        assert_eq!(
            (reader.read_varint().unwrap(), reader.read_trimmed_u64().unwrap()),
            (value, value)
        );
        reader.expect_end().unwrap();
    }
}
