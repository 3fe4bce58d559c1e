//! Lossless binary serialization of one tree, node by node.

use super::bytes::{ByteReader, ByteWriter, narrow_to_u32};
use crate::data::{KeyEncoding, OrderedKey, OutputKind, PrecisionLoss};
use crate::error::{Error, Result, ensure};
use crate::memory::reserve_memory;
use crate::model::{
    CategoryOrders, CategorySets, LeafEntry, LeafStatistics, MAX_NODES, Node, ScaleFactors, Tree,
    TreeParts,
};

// Flags in the low bits of a node's header varint. The high bits are a leaf's row count or a
// split's feature index.
const LEAF_FLAG: u64 = 1;
const INTEGER_WEIGHT_FLAG: u64 = 2;
const IMPURE_FLAG: u64 = 4;
const LEAF_FLAG_BITS: u32 = 3;
const MISSING_GOES_RIGHT_FLAG: u64 = 2;
const SPLIT_FLAG_BITS: u32 = 2;

pub fn encode_tree(tree: &Tree, key_encodings: &[KeyEncoding]) -> Vec<u8> {
    let TreeParts {
        nodes,
        entries,
        leaves,
        split_statistics,
        category_orders,
        category_sets,
        scales,
        precision_losses,
    } = tree.parts();
    let mut writer = ByteWriter(Vec::with_capacity(12 * nodes.len()));
    writer.write_varint((nodes.len() as u64) << 1 | u64::from(!leaves.impurities.is_empty()));
    writer.write_trimmed_u64(scales.weight.to_bits());
    writer.write_trimmed_u64(scales.target.to_bits());
    let mut leaf_index = 0;
    for (index, &node) in nodes.iter().enumerate() {
        if node.is_leaf() {
            write_statistics(&mut writer, leaves, leaf_index);
            write_prediction(&mut writer, node, tree.output_kind());
            leaf_index += 1;
        } else {
            write_split(&mut writer, node, index, key_encodings);
        }
    }
    writer.write_varint(entries.len() as u64);
    for entry in entries {
        writer.write_varint(entry.output.into());
        writer.write_trimmed_u64(entry.value.to_bits());
    }
    writer.write_varint(category_orders.iter_tables().count() as u64);
    for (feature, table) in category_orders.iter_tables() {
        writer.write_varint(feature as u64);
        writer.write_varint(table.len() as u64);
        table.iter().for_each(|&category_rank| writer.write_varint(category_rank.into()));
    }
    writer.write_varint(category_sets.sets().len() as u64);
    for set in category_sets.sets() {
        writer.write_varint(set.len() as u64);
        set.iter().for_each(|&category| writer.write_varint(category.into()));
    }
    writer.write_varint(split_statistics.len() as u64);
    split_statistics.iter().for_each(|statistic| writer.write_trimmed_u64(statistic.to_bits()));
    writer.write_varint(precision_losses.len() as u64);
    for &(index, loss) in precision_losses {
        writer.write_varint(u64::from(index) << 1 | u64::from(loss == PrecisionLoss::InFloat64));
    }
    writer.0
}

pub fn decode_tree(
    bytes: &[u8],
    key_encodings: &[KeyEncoding],
    output_kind: OutputKind,
) -> Result<Tree> {
    let mut reader = ByteReader(bytes);
    let header = reader.read_varint()?;
    let (n_nodes, has_impurities) = (header >> 1, header & 1 == 1);
    ensure!(
        n_nodes <= bytes.len().min(MAX_NODES) as u64,
        "a tree declares {n_nodes} nodes, more than its byte length or the node limit allows"
    );
    let n_leaves = n_nodes.div_ceil(2) as usize;
    // Nodes and leaf statistics take at most 32 bytes a node; the rest expands about threefold.
    let byte_count = size_of::<Tree>() + 32 * n_nodes as usize + 3 * bytes.len();
    let _reservation = reserve_memory(byte_count, "loading the next tree", "")?;
    let scales = ScaleFactors {
        weight: f64::from_bits(reader.read_trimmed_u64()?),
        target: f64::from_bits(reader.read_trimmed_u64()?),
    };
    let mut nodes = Vec::with_capacity(n_nodes as usize);
    let mut leaves = LeafStatistics {
        row_counts: Vec::with_capacity(n_leaves),
        weights: Vec::with_capacity(n_leaves),
        impurities: Vec::with_capacity(if has_impurities { n_leaves } else { 0 }),
    };
    for index in 0..n_nodes as u32 {
        let header = reader.read_varint()?;
        nodes.push(if header & LEAF_FLAG != 0 {
            read_statistics(&mut reader, header, has_impurities, &mut leaves)?;
            read_prediction(&mut reader, index, output_kind)?
        } else {
            read_split(&mut reader, header, index, key_encodings)?
        });
    }
    let entries = read_list(&mut reader, |reader| {
        Ok(LeafEntry {
            output: narrow_to_u32(reader.read_varint()?)?,
            value: f64::from_bits(reader.read_trimmed_u64()?),
        })
    })?;
    let tables = read_list(&mut reader, |reader| {
        let feature = narrow_to_u32(reader.read_varint()?)? as usize;
        Ok((feature, read_list(reader, |reader| narrow_to_u32(reader.read_varint()?))?))
    })?;
    let sets = read_list(&mut reader, |reader| {
        read_list(reader, |reader| narrow_to_u32(reader.read_varint()?))
    })?;
    let split_statistics =
        read_list(&mut reader, |reader| reader.read_trimmed_u64().map(f64::from_bits))?;
    let precision_losses = read_list(&mut reader, |reader| {
        let encoded = reader.read_varint()?;
        Ok((
            narrow_to_u32(encoded >> 1)?,
            [PrecisionLoss::InFloat32, PrecisionLoss::InFloat64][encoded as usize & 1],
        ))
    })?;
    reader.expect_end()?;
    let category_orders = CategoryOrders::new(
        key_encodings,
        tables.iter().map(|(feature, table)| (*feature, &table[..])),
    )?;
    let category_sets = CategorySets::new(key_encodings, sets)?;
    let parts = TreeParts {
        nodes,
        entries,
        leaves,
        split_statistics,
        category_orders,
        category_sets,
        scales,
        precision_losses,
    };
    Tree::new(parts, key_encodings, output_kind)
}

fn read_list<T>(
    reader: &mut ByteReader,
    read_item: impl Fn(&mut ByteReader) -> Result<T>,
) -> Result<Vec<T>> {
    let count = reader.read_count()?;
    let mut items = Vec::with_capacity(count);
    for _ in 0..count {
        items.push(read_item(reader)?);
    }
    Ok(items)
}

fn write_split(writer: &mut ByteWriter, node: Node, index: usize, key_encodings: &[KeyEncoding]) {
    let missing_flag = u64::from(node.missing_goes_right()) * MISSING_GOES_RIGHT_FLAG;
    writer.write_varint((node.feature() as u64) << SPLIT_FLAG_BITS | missing_flag);
    writer.write_varint((node.left_child() - index) as u64);
    match key_encodings[node.feature()] {
        KeyEncoding::Float => writer.write_trimmed_u64(flip_negative_key(node.payload())),
        _ => writer.write_varint(node.payload()),
    }
}

fn read_split(
    reader: &mut ByteReader,
    header: u64,
    index: u32,
    key_encodings: &[KeyEncoding],
) -> Result<Node> {
    let feature = narrow_to_u32(header >> SPLIT_FLAG_BITS)?;
    let left_child = narrow_to_u32(reader.read_varint()?.saturating_add(index.into()))?;
    let threshold = match key_encodings.get(feature as usize) {
        Some(KeyEncoding::Float) => flip_negative_key(reader.read_trimmed_u64()?),
        Some(_) => reader.read_varint()?,
        None => {
            return Err(Error::Invalid(format!(
                "a split has the out-of-range feature index {feature}"
            )));
        }
    };
    Ok(Node::new_split(feature, threshold, header & MISSING_GOES_RIGHT_FLAG != 0, left_child))
}

/// Inverts the low 63 bits of a negative number's key, so that a round value ends in zero bytes
/// that can be trimmed. The function is its own inverse.
fn flip_negative_key(key: OrderedKey) -> u64 {
    if key >> 63 == 0 { key ^ (u64::MAX >> 1) } else { key }
}

fn write_statistics(writer: &mut ByteWriter, leaves: &LeafStatistics, leaf_index: usize) {
    let (row_count, weight) =
        (u64::from(leaves.row_counts[leaf_index]), leaves.weights[leaf_index]);
    let impurity = leaves.impurities.get(leaf_index).map_or(0, |impurity| impurity.to_bits());
    let integer_weight = u64::from(weight as u32);
    let is_integer_weight = integer_weight as f64 == weight && integer_weight >= row_count;
    let flags = LEAF_FLAG
        | (u64::from(is_integer_weight) * INTEGER_WEIGHT_FLAG)
        | (u64::from(impurity != 0) * IMPURE_FLAG);
    writer.write_varint(row_count << LEAF_FLAG_BITS | flags);
    if is_integer_weight {
        writer.write_varint(integer_weight - row_count);
    } else {
        writer.write_trimmed_u64(weight.to_bits());
    }
    if impurity != 0 {
        writer.write_u64(impurity);
    }
}

fn read_statistics(
    reader: &mut ByteReader,
    header: u64,
    has_impurities: bool,
    leaves: &mut LeafStatistics,
) -> Result<()> {
    let row_count = narrow_to_u32(header >> LEAF_FLAG_BITS)?;
    leaves.row_counts.push(row_count);
    leaves.weights.push(match header & INTEGER_WEIGHT_FLAG {
        0 => f64::from_bits(reader.read_trimmed_u64()?),
        _ => f64::from(narrow_to_u32(reader.read_varint()?)?) + f64::from(row_count),
    });
    if has_impurities {
        leaves.impurities.push(if header & IMPURE_FLAG != 0 {
            f64::from_bits(reader.read_u64()?)
        } else {
            0.0
        });
    }
    Ok(())
}

fn write_prediction(writer: &mut ByteWriter, leaf: Node, output_kind: OutputKind) {
    if output_kind == OutputKind::Value {
        return writer.write_u64(leaf.payload());
    }
    let (start, len) = leaf.entry_range();
    writer.write_varint((start as u64) << 1 | u64::from(len > 0));
    if len > 0 {
        writer.write_varint(len as u64);
    }
}

fn read_prediction(reader: &mut ByteReader, index: u32, output_kind: OutputKind) -> Result<Node> {
    if output_kind == OutputKind::Value {
        return Ok(Node::new_leaf(index, reader.read_u64()?));
    }
    let header = reader.read_varint()?;
    let len = if header & 1 == 1 { narrow_to_u32(reader.read_varint()?)? } else { 0 };
    Ok(Node::new_entries_leaf(index, narrow_to_u32(header >> 1)?, len))
}
