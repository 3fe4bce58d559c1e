//! Serialization of an ensemble: metadata for the header, and a section of trees encoded in
//! parallel.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bytes::{ByteReader, ByteWriter};
use super::tree;
use crate::data::{KeyEncoding, OutputKind};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::check_memory;
use crate::model::{Aggregation, CriterionKind, MAX_TREES, TreeEnsemble};

const COST_PER_NODE: usize = 10;

/// The properties that all trees of an ensemble share.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EnsembleMetadata {
    #[serde(rename = "output")]
    output_kind: OutputKind,
    #[serde(rename = "impurity")]
    criterion: CriterionKind,
    #[serde(rename = "domains")]
    key_encodings: Vec<KeyEncoding>,
    #[serde(rename = "blend", default, skip_serializing_if = "Aggregation::is_mean")]
    aggregation: Aggregation,
}

/// Returns the metadata and the section's chunks: the tree count and lengths, then one per tree.
pub fn encode_ensemble(
    ensemble: &TreeEnsemble,
    executor: &Executor,
) -> Result<(EnsembleMetadata, Vec<Vec<u8>>)> {
    let key_encodings = ensemble.key_encodings();
    let byte_count = ensemble.trees().iter().map(|tree| tree.byte_count()).sum();
    check_memory(byte_count, "serializing the model", "")?;
    let cost = ensemble.n_nodes().saturating_mul(COST_PER_NODE);
    let mut chunks = executor.map_parallel(
        ensemble.trees(),
        cost,
        || (),
        |(), tree| Ok(tree::encode_tree(tree, key_encodings)),
    )?;
    let mut lengths = ByteWriter::default();
    lengths.write_varint(chunks.len() as u64);
    chunks.iter().for_each(|tree| lengths.write_varint(tree.len() as u64));
    chunks.insert(0, lengths.0);
    let (output_kind, criterion) = (ensemble.trees()[0].output_kind(), ensemble.criterion());
    let aggregation = ensemble.aggregation().clone();
    Ok((
        EnsembleMetadata {
            output_kind,
            criterion,
            key_encodings: key_encodings.to_vec(),
            aggregation,
        },
        chunks,
    ))
}

pub fn decode_ensemble(
    metadata: EnsembleMetadata,
    section: &[u8],
    executor: &Executor,
) -> Result<TreeEnsemble> {
    let EnsembleMetadata { output_kind, criterion, key_encodings, aggregation } = metadata;
    let mut reader = ByteReader(section);
    let n_trees = reader.read_count()?;
    ensure!(n_trees <= MAX_TREES, "an ensemble has {n_trees} trees; the limit is {MAX_TREES}");
    let lengths = (0..n_trees).map(|_| reader.read_count()).collect::<Result<Vec<_>>>()?;
    let chunks =
        lengths.into_iter().map(|len| reader.read_bytes(len)).collect::<Result<Vec<_>>>()?;
    reader.expect_end()?;
    let decode =
        |(): &mut (), bytes| tree::decode_tree(bytes, &key_encodings, output_kind).map(Arc::new);
    let trees = executor.map_parallel(chunks, section.len(), || (), decode)?;
    TreeEnsemble::new(trees, key_encodings.into(), criterion)?.with_aggregation(aggregation)
}
