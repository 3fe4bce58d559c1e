//! Runs the core without the GIL, with Ctrl-C handling, progress reports and error conversion.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::executor::Executor;
use crate::memory::{MemoryLimit, read_memory_limits};
use crate::simd::SimdLevel;

/// A `hornbeam._utils._execution.ExecutionContext`, which has the methods `get_thread_count()`,
/// `report_progress(completed, total)` and `close()`.
pub type ExecutionContext<'py> = Bound<'py, PyAny>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::Io(error) => error.into(),
        }
    }
}

/// Runs `work` with the GIL released. An exception from a signal handler or from the progress
/// report stops the work and is raised.
pub fn run_without_gil<T: Send>(
    context: &ExecutionContext,
    work: impl FnOnce(&Executor) -> Result<T> + Send,
) -> PyResult<T> {
    let py = context.py();
    let thread_count = context.call_method0(intern!(py, "get_thread_count"))?.extract()?;
    let (unbound_context, exception) = (context.as_unbound(), OnceLock::new());
    let progress_callback = |completed: u64, total: u64| {
        Python::attach(|py| {
            let report = |()| {
                unbound_context.call_method1(py, intern!(py, "report_progress"), (completed, total))
            };
            py.check_signals().and_then(report).map_err(|error| exception.set(error)).is_ok()
        })
    };
    let result =
        py.detach(|| work(&Executor::new(thread_count).with_progress_callback(&progress_callback)));
    let close_result = context.call_method0(intern!(py, "close"));
    exception.into_inner().map_or(close_result, Err)?;
    Ok(result?)
}

/// As [`run_without_gil`], but if `is_inline`, runs on this thread with the GIL held and does not
/// call `context`. Reacquiring the GIL can take milliseconds, which would dominate short calls.
pub fn run_inline_or_without_gil<T: Send>(
    context: &ExecutionContext,
    is_inline: bool,
    work: impl FnOnce(&Executor) -> Result<T> + Send,
) -> PyResult<T> {
    if is_inline { Ok(work(&Executor::new(1))?) } else { run_without_gil(context, work) }
}

/// Returns the number of cores that CPU affinity and cgroup quotas allow.
#[pyfunction]
pub fn count_available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The smallest memory limit of the process in bytes, whatever is in use; 0 if none is known.
#[pyfunction]
pub fn get_memory_limit() -> usize {
    read_memory_limits().iter().map(|limit| limit.total_bytes).min().unwrap_or(0)
}

/// The name, total bytes and used bytes of the limit with the least available memory.
#[pyfunction]
pub fn read_memory_limit() -> (&'static str, usize, usize) {
    let tightest = read_memory_limits().into_iter().min_by_key(MemoryLimit::available_bytes);
    tightest.map_or(("address space", usize::MAX, 0), |limit| {
        (limit.name, limit.total_bytes, limit.used_bytes)
    })
}

/// Returns the name of the SIMD level in use.
#[pyfunction]
pub fn get_simd_level() -> PyResult<&'static str> {
    SimdLevel::check_environment()?;
    Ok(SimdLevel::selected().name)
}
