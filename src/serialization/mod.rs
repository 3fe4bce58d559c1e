//! Model serialization: one versioned, checksummed file of named sections, as specified in
//! `docs/development/file-format.md`.
//!
//! Input is untrusted. Every count is checked against the remaining bytes before memory is
//! allocated for it, and the model's constructors validate the rest.

mod bytes;
mod container;
mod ensemble;
mod file;
#[cfg(test)]
mod tests;
mod tree;

pub use self::container::{SectionContent, decode_file, encode_file};
pub use self::file::read_model_file;
