//! The container format: magic bytes, version, JSON header, sections and CRC-32 checksum.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::bytes::ByteReader;
use super::ensemble::{EnsembleMetadata, decode_ensemble, encode_ensemble};
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::model::TreeEnsemble;

pub const MAGIC: &[u8; 8] = b"HORNBEAM";
const FORMAT_VERSION: u32 = 1;

/// The content of one section.
#[derive(Clone, Debug, PartialEq)]
pub enum SectionContent<'a> {
    /// Opaque bytes, which the caller interprets.
    Bytes(&'a [u8]),
    Ensemble(TreeEnsemble),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileHeader {
    #[serde(rename = "sections")]
    sections: Vec<SectionHeader>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SectionHeader {
    #[serde(rename = "name")]
    name: String,
    #[serde(rename = "length")]
    length: usize,
    #[serde(rename = "forest", default, skip_serializing_if = "Option::is_none")]
    ensemble: Option<EnsembleMetadata>,
}

/// Encodes `sections` as a file, returned as chunks to be written in order.
pub fn encode_file<'a>(
    sections: &[(String, SectionContent<'a>)],
    executor: &Executor,
) -> Result<Vec<Cow<'a, [u8]>>> {
    let mut chunks = Vec::new();
    let mut section_headers = Vec::new();
    for (name, content) in sections {
        let first_chunk = chunks.len();
        let metadata = match content {
            SectionContent::Bytes(bytes) => {
                chunks.push(Cow::Borrowed(*bytes));
                None
            }
            SectionContent::Ensemble(ensemble) => {
                let (metadata, trees) = encode_ensemble(ensemble, executor)?;
                chunks.extend(trees.into_iter().map(Cow::Owned));
                Some(metadata)
            }
        };
        let length = chunks[first_chunk..].iter().map(|chunk| chunk.len()).sum();
        section_headers.push(SectionHeader { name: name.clone(), length, ensemble: metadata });
    }
    let header = serde_json::to_vec(&FileHeader { sections: section_headers })
        .map_err(std::io::Error::other)?;
    let length = (header.len() as u64).to_le_bytes();
    chunks.insert(0, [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &length, &header].concat().into());
    let mut checksum = crc32fast::Hasher::new();
    chunks.iter().for_each(|chunk| checksum.update(chunk));
    chunks.push(checksum.finalize().to_le_bytes().to_vec().into());
    Ok(chunks)
}

/// Decodes the sections of `file`. The caller prefixes error messages with `cannot load <file>: `.
pub fn decode_file<'a>(
    file: &'a [u8],
    executor: &Executor,
) -> Result<Vec<(String, SectionContent<'a>)>> {
    let mut reader = ByteReader(validate_envelope(file)?);
    let header_length = reader.read_u64()?.try_into().unwrap_or(usize::MAX);
    let header: FileHeader = serde_json::from_slice(reader.read_bytes(header_length)?)
        .map_err(|error| Error::Invalid(format!("its JSON header is invalid: {error}")))?;
    let mut sections = Vec::new();
    for SectionHeader { name, length, ensemble: metadata } in header.sections {
        let bytes = reader.read_bytes(length)?;
        let content = match metadata {
            Some(metadata) => SectionContent::Ensemble(decode_ensemble(metadata, bytes, executor)?),
            None => SectionContent::Bytes(bytes),
        };
        sections.push((name, content));
    }
    reader.expect_end()?;
    Ok(sections)
}

/// Validates the magic bytes, version and checksum, and returns the header and section bytes.
fn validate_envelope(file: &[u8]) -> Result<&[u8]> {
    ensure!(file.starts_with(MAGIC), "it is not a hornbeam model");
    let build_truncation_error = || Error::Invalid("it is truncated".into());
    let (version, rest) =
        file[MAGIC.len()..].split_first_chunk().ok_or_else(build_truncation_error)?;
    let version = u32::from_le_bytes(*version);
    ensure!(
        version == FORMAT_VERSION,
        "it has format version {version}, and this hornbeam reads version {FORMAT_VERSION}; \
         it is damaged or needs a newer hornbeam"
    );
    let (body, checksum) = rest.split_last_chunk().ok_or_else(build_truncation_error)?;
    ensure!(
        crc32fast::hash(&file[..file.len() - checksum.len()]) == u32::from_le_bytes(*checksum),
        "it is damaged or truncated (its checksum does not match)"
    );
    Ok(body)
}
