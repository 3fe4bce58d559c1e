//! The process's memory limits, and checks of size estimates against them.
//!
//! A failed allocation aborts a Rust process, so each allocation that scales with the input is
//! estimated first.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Result, ensure};

/// Kept free under a resource limit, for allocations that are too small to be estimated.
#[cfg(target_os = "linux")]
const HEADROOM_BYTES: usize = 16 << 20;
/// Resource limits are read once per this many requested bytes.
const RESOURCE_CHECK_INTERVAL: usize = 1 << 20;
/// System limits take far longer to read, so they are read once per this many requested bytes...
const SYSTEM_CHECK_INTERVAL: usize = 256 << 20;
/// ...and for each request of at least this size.
const LARGE_REQUEST_BYTES: usize = 64 << 20;
/// The address space of a thread: a glibc malloc arena (64 MiB) and a stack (2 MiB).
const THREAD_BYTES: usize = 66 << 20;

/// A wrapping total of all requests.
static REQUESTED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The total of all live [`Reservation`]s.
static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A limit on the process's memory, and the usage that counts against it.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    pub name: &'static str,
    pub total_bytes: usize,
    pub used_bytes: usize,
}

impl MemoryLimit {
    pub fn available_bytes(&self) -> usize {
        self.total_bytes.saturating_sub(self.used_bytes)
    }

    fn check_request(&self, byte_count: usize, subject: &dyn Display, advice: &str) -> Result<()> {
        ensure!(
            byte_count <= self.available_bytes(),
            "{}",
            format!(
                "{subject} would need about {} of memory, but {} is available ({}: {}). {advice}",
                format_bytes(byte_count),
                format_bytes(self.available_bytes()),
                self.name,
                format_bytes(self.total_bytes),
            )
            .trim()
        );
        Ok(())
    }
}

/// Memory that a thread is about to allocate. Until it is dropped, other threads' checks against
/// resource limits count it as used.
#[must_use]
#[derive(Default)]
pub struct Reservation(usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

/// Returns an error that states the size and the limit unless `byte_count` more bytes fit.
///
/// The message starts with `subject`, a noun phrase, and ends with `advice`, a full sentence.
pub fn reserve_memory(
    byte_count: usize,
    subject: impl Display,
    advice: &str,
) -> Result<Reservation> {
    let requested_before = REQUESTED_BYTES.fetch_add(byte_count, Relaxed);
    let completes = |interval: usize| byte_count >= interval - requested_before % interval;
    // This comes first, so that an impossible size is never added to `RESERVED_BYTES`.
    if byte_count >= LARGE_REQUEST_BYTES || completes(SYSTEM_CHECK_INTERVAL) {
        let tightest = read_memory_limits().into_iter().min_by_key(MemoryLimit::available_bytes);
        tightest.map_or(Ok(()), |limit| limit.check_request(byte_count, &subject, advice))?;
    }
    let reserved_before = RESERVED_BYTES.fetch_add(byte_count, Relaxed);
    let reservation = Reservation(byte_count);
    if completes(RESOURCE_CHECK_INTERVAL) {
        for mut limit in read_resource_limits() {
            limit.used_bytes = limit.used_bytes.saturating_add(reserved_before);
            limit.check_request(byte_count, &subject, advice)?;
        }
    }
    Ok(reservation)
}

/// As [`reserve_memory`], for memory that the caller allocates at once.
pub fn check_memory(byte_count: usize, subject: impl Display, advice: &str) -> Result<()> {
    reserve_memory(byte_count, subject, advice).map(drop)
}

/// Allocates `n_rows × width` default values, or returns an error if they exceed a memory limit.
pub fn try_allocate<T: Clone + Default>(n_rows: usize, width: usize) -> Result<Vec<T>> {
    let len = n_rows.saturating_mul(width);
    let subject = format_args!("an array of {n_rows} rows by {width} values");
    check_memory(len.saturating_mul(size_of::<T>()), subject, "Pass fewer rows at a time.")?;
    Ok(vec![T::default(); len])
}

/// Lowers `thread_count` until new threads take at most a quarter of the available address space.
pub fn limit_thread_count(thread_count: usize) -> usize {
    let limits = read_resource_limits().into_iter();
    limits
        .map(|limit| limit.available_bytes() / (4 * THREAD_BYTES))
        .fold(thread_count, usize::min)
        .max(1)
}

/// Resource limits, physical memory, and the tightest limit among the process's cgroup and its
/// ancestors. The last two include swap.
pub fn read_memory_limits() -> Vec<MemoryLimit> {
    let mut limits = read_resource_limits();
    let (Ok(mut system), Ok(pid)) = (System::new(), sysinfo::get_current_pid()) else {
        return limits;
    };
    system.refresh_memory();
    let mut add_limit = |name, total_bytes: u64, used_bytes| {
        let total_bytes = usize::try_from(total_bytes).unwrap_or(usize::MAX);
        limits.extend((total_bytes > 0).then_some(MemoryLimit { name, total_bytes, used_bytes }));
    };
    let physical_bytes = system.total_memory();
    add_limit(
        "physical memory",
        physical_bytes + system.total_swap(),
        read_usage().anonymous_bytes,
    );

    let no_details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, no_details);
    if let Some(cgroup) = system.process(pid).and_then(|process| process.cgroup_limits())
        && cgroup.total_memory < physical_bytes
    {
        // `rss` leaves out the page cache, which the kernel reclaims.
        add_limit("cgroup limit", cgroup.total_memory + cgroup.free_swap, cgroup.rss as usize);
    }
    limits
}

#[cfg(target_os = "linux")]
fn read_resource_limits() -> Vec<MemoryLimit> {
    use rustix::process::{Resource, getrlimit};

    let read_limit = |name, resource, get_used_bytes: fn(MemoryUsage) -> usize| {
        let total_bytes = usize::try_from(getrlimit(resource).current?).ok()?;
        let used_bytes = get_used_bytes(read_usage()) + HEADROOM_BYTES;
        Some(MemoryLimit { name, total_bytes, used_bytes })
    };
    let limits = [
        read_limit("address space limit, ulimit -v", Resource::As, |usage| usage.virtual_bytes),
        read_limit("data segment limit, ulimit -d", Resource::Data, |usage| usage.data_bytes),
    ];
    limits.into_iter().flatten().collect()
}

/// Other systems do not enforce these limits.
#[cfg(not(target_os = "linux"))]
fn read_resource_limits() -> Vec<MemoryLimit> {
    Vec::new()
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
struct MemoryUsage {
    virtual_bytes: usize,
    data_bytes: usize,
    anonymous_bytes: usize,
}

/// All zeros on a system without procfs.
fn read_usage() -> MemoryUsage {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let parse_size = |key: &str| {
        let size = status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"));
        size.and_then(|size| size.trim().parse::<usize>().ok()).unwrap_or(0) << 10
    };
    MemoryUsage {
        virtual_bytes: parse_size("VmSize:"),
        data_bytes: parse_size("VmData:"),
        anonymous_bytes: parse_size("RssAnon:"),
    }
}

fn format_bytes(byte_count: usize) -> String {
    match byte_count as f64 {
        bytes @ 1e9.. => format!("{:.1} GB", bytes / 1e9),
        bytes => format!("{:.0} MB", (bytes / 1e6).ceil()),
    }
}
