//! Bindings for saving and loading. A file's sections are a dict of bytes and ensembles.

use std::io;
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use crate::serialization;
use crate::serialization::SectionContent;

/// References that keep the sections alive for their views.
type SectionHandles<'py> = Vec<(String, Bound<'py, PyAny>)>;

fn borrow_sections<'a>(handles: &'a SectionHandles) -> PyResult<Vec<(String, SectionContent<'a>)>> {
    let mut sections = Vec::new();
    for (name, object) in handles {
        let section = match object.cast::<PyTreeEnsemble>() {
            Ok(ensemble) => SectionContent::Ensemble(ensemble.get().0.clone()),
            Err(_) => SectionContent::Bytes(object.cast::<PyBytes>()?.as_bytes()),
        };
        sections.push((name.clone(), section));
    }
    Ok(sections)
}

/// The exception that Python's own `open` would raise.
fn to_os_error(py: Python, error: io::Error, path: &Path) -> PyErr {
    match error.raw_os_error() {
        Some(code) if cfg!(unix) => {
            let reason = py.import("os").and_then(|os| os.call_method1("strerror", (code,)));
            reason.map_or_else(
                |failure| failure,
                |reason| PyOSError::new_err((code, reason.unbind(), path.as_os_str().to_owned())),
            )
        }
        _ => io::Error::new(error.kind(), format!("{}: {error}", path.display())).into(),
    }
}

#[pyfunction]
pub fn dumps<'py>(
    sections: &Bound<'py, PyDict>,
    context: &ExecutionContext,
) -> PyResult<Bound<'py, PyBytes>> {
    let handles: SectionHandles = sections.items().extract()?;
    let views = borrow_sections(&handles)?;
    let chunks = run_without_gil(context, |executor| serialization::encode_file(&views, executor))?;
    PyBytes::new_with(sections.py(), chunks.iter().map(|chunk| chunk.len()).sum(), |mut out| {
        Ok(chunks.iter().try_for_each(|chunk| io::Write::write_all(&mut out, chunk))?)
    })
}

/// Writes the model file to a binary Python `file`, in slices that bound the copied memory.
#[pyfunction]
pub fn dump(
    file: &Bound<PyAny>,
    sections: &Bound<PyDict>,
    context: &ExecutionContext,
) -> PyResult<()> {
    const MAX_WRITE_BYTES: usize = 1 << 20;
    let handles: SectionHandles = sections.items().extract()?;
    let views = borrow_sections(&handles)?;
    let chunks = run_without_gil(context, |executor| serialization::encode_file(&views, executor))?;
    for bytes in chunks.iter().flat_map(|chunk| chunk.chunks(MAX_WRITE_BYTES)) {
        file.call_method1("write", (PyBytes::new(file.py(), bytes),))?;
    }
    Ok(())
}

#[pyfunction]
pub fn loads<'py>(file: &[u8], context: &ExecutionContext<'py>) -> PyResult<Bound<'py, PyDict>> {
    let sections = PyDict::new(context.py());
    for (name, section) in
        run_without_gil(context, |executor| serialization::decode_file(file, executor))?
    {
        match section {
            SectionContent::Bytes(bytes) => {
                sections.set_item(name, PyBytes::new(context.py(), bytes))?
            }
            SectionContent::Ensemble(ensemble) => {
                sections.set_item(name, PyTreeEnsemble(ensemble))?
            }
        }
    }
    Ok(sections)
}

#[pyfunction]
pub fn load<'py>(path: PathBuf, context: &ExecutionContext<'py>) -> PyResult<Bound<'py, PyDict>> {
    let file = context.py().detach(|| serialization::read_model_file(&path));
    loads(&file.map_err(|error| to_os_error(context.py(), error, &path))?, context)
}
