//! Reading of model files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::container::MAGIC;

/// Reads the file at `path`, but stops after the magic bytes if they do not match.
pub fn read_model_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes == MAGIC {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
