//! Thread pools, cancellation and progress reporting.
//!
//! The calling thread does no long-running work. It waits for the pool and polls the progress
//! callback, so that Python can check signals on its main thread. Results never depend on the
//! thread count.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory::{check_memory, limit_thread_count};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_THREADS: usize = 1024;
/// Rust's default for a spawned thread.
const STACK_BYTES: usize = 2 << 20;
const MAX_CACHED_POOLS: usize = 4;
/// The minimum estimated cost, in about nanoseconds, that justifies waking the pool.
const MIN_PARALLEL_COST: usize = 100_000;

/// Called on the calling thread with the completed and total work. Returning `false` cancels the
/// call.
pub type ProgressCallback<'a> = &'a (dyn Fn(u64, u64) -> bool + Sync);

/// The thread count, cancellation flag and progress counters of one call.
pub struct Executor<'a> {
    thread_count: usize,
    progress_callback: Option<ProgressCallback<'a>>,
    is_cancelled: AtomicBool,
    tracks_progress: AtomicBool,
    completed_work: AtomicU64,
    total_work: AtomicU64,
}

impl<'a> Executor<'a> {
    pub fn new(thread_count: usize) -> Self {
        Self {
            thread_count: thread_count.clamp(1, MAX_THREADS),
            progress_callback: None,
            is_cancelled: AtomicBool::new(false),
            tracks_progress: AtomicBool::new(true),
            completed_work: AtomicU64::new(0),
            total_work: AtomicU64::new(0),
        }
    }

    pub fn with_progress_callback(self, callback: ProgressCallback<'a>) -> Self {
        Self { progress_callback: Some(callback), ..self }
    }

    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Returns [`Error::Interrupted`] after cancellation. Long loops call it every few
    /// milliseconds.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Adds `amount` to the total work that the progress callback receives.
    pub fn add_total_work(&self, amount: usize) {
        self.add_to_counter(&self.total_work, amount);
    }

    /// Adds `amount` to the completed work.
    pub fn add_completed_work(&self, amount: usize) {
        self.add_to_counter(&self.completed_work, amount);
    }

    /// Runs `work` without updating the progress counters, for callers that count in other units.
    /// No other work may use this executor concurrently.
    pub fn run_without_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        self.tracks_progress.store(false, Relaxed);
        let result = work();
        self.tracks_progress.store(true, Relaxed);
        result
    }

    fn add_to_counter(&self, counter: &AtomicU64, amount: usize) {
        if self.tracks_progress.load(Relaxed) {
            counter.fetch_add(amount as u64, Relaxed);
        }
    }

    /// Maps `items` and preserves their order. It runs in parallel if the estimated total `cost`,
    /// in about nanoseconds, is high enough. Buffers from `create_scratch` are reused between
    /// items.
    pub fn map_parallel<I: Send, S: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        cost: usize,
        create_scratch: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if cost < MIN_PARALLEL_COST {
            let mut scratch = create_scratch();
            return items.into_iter().map(|item| work(&mut scratch, item)).collect();
        }
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
        let scratch_pool = Mutex::new(Vec::new());
        self.run_tasks(slots.len(), &|index| {
            let item = lock_mutex(&slots[index]).0.take().expect("each task runs once");
            let reused = lock_mutex(&scratch_pool).pop();
            let mut scratch = reused.unwrap_or_else(&create_scratch);
            let result = work(&mut scratch, item);
            lock_mutex(&scratch_pool).push(scratch);
            lock_mutex(&slots[index]).1 = Some(result?);
            Ok(())
        })?;
        Ok(slots.iter().map(|slot| lock_mutex(slot).1.take().expect("each task ran")).collect())
    }

    /// Runs `job` on the pool, where it may use rayon, while this thread reports progress.
    pub fn run_on_pool<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let (mut job, mut result) = (Some(job), None);
        self.run_job(&mut || result = job.take().map(|job| job()))?;
        result.expect("the job ran")
    }

    /// This and [`Self::run_job`] are not generic, since each instance of rayon's and the channel's
    /// code takes long to compile.
    fn run_tasks(&self, count: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        self.run_on_pool(|| {
            (0..count).into_par_iter().with_max_len(1).try_for_each(|index| {
                self.check_cancelled()?;
                task(index)
            })
        })
    }

    fn run_job(&self, job: &mut (dyn FnMut() + Send)) -> Result<()> {
        if rayon::current_thread_index().is_some() {
            job();
            return Ok(());
        }
        let (sender, receiver) = mpsc::channel::<()>();
        get_thread_pool(self.thread_count)?.in_place_scope(|scope| {
            scope.spawn(move |_| {
                job();
                drop(sender);
            });
            while receiver.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                self.report_progress();
            }
        });
        // A call made of many short jobs must be interruptible too.
        self.report_progress();
        self.check_cancelled()
    }

    fn report_progress(&self) {
        if let Some(callback) = self.progress_callback
            && self.check_cancelled().is_ok()
            && !callback(self.completed_work.load(Relaxed), self.total_work.load(Relaxed))
        {
            self.is_cancelled.store(true, Relaxed);
        }
    }
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no code panics while it holds the lock")
}

/// Returns a cached or new pool of `requested_threads`. Concurrent callers get separate pools until
/// all cores are in use, and share pools after that.
fn get_thread_pool(requested_threads: usize) -> Result<Arc<ThreadPool>> {
    /// Each pool with its requested size, which a memory limit may have lowered.
    type CachedPools = Vec<(usize, Arc<ThreadPool>)>;
    static POOLS: Mutex<(u32, CachedPools)> = Mutex::new((0, Vec::new()));
    let build_pool = || -> Result<_> {
        let thread_count = limit_thread_count(requested_threads);
        check_memory(thread_count * STACK_BYTES, "the thread pool", "Lower n_jobs.")?;
        let builder = ThreadPoolBuilder::new().num_threads(thread_count);
        let builder = builder.thread_name(|index| format!("hornbeam-{index}"));
        let pool = builder.build().map_err(std::io::Error::other)?;
        // A thread's first allocation maps its malloc arena, which later memory checks must see.
        pool.broadcast(|_| drop(std::hint::black_box(Box::new(0u8))));
        Ok(Arc::new(pool))
    };
    // Never block: after a fork, the thread that holds the lock may not exist.
    let Ok(mut guard) = POOLS.try_lock() else { return build_pool() };
    let (process_id, pools) = &mut *guard;
    if *process_id != std::process::id() {
        // A forked child inherits the pools without their threads; dropping one could block.
        std::mem::forget(std::mem::take(pools));
        *process_id = std::process::id();
    }
    let iter_matching_pools =
        || pools.iter().filter(|(size, _)| *size == requested_threads).map(|(_, pool)| pool);
    let count_cores = || std::thread::available_parallelism().map_or(1, usize::from);
    if let Some(pool) = iter_matching_pools().min_by_key(|pool| Arc::strong_count(pool))
        && (Arc::strong_count(pool) == 1
            || (iter_matching_pools().count() + 1) * requested_threads > count_cores())
    {
        return Ok(Arc::clone(pool));
    }
    let pool = build_pool()?;
    pools.insert(0, (requested_threads, Arc::clone(&pool)));
    pools.truncate(MAX_CACHED_POOLS.max(count_cores()));
    Ok(pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_callback_cancels_work() {
        let cancel = |_, _| false;
        let executor = Executor::new(2).with_progress_callback(&cancel);
        let result: Result<()> = executor.run_on_pool(|| {
            loop {
                executor.check_cancelled()?
            }
        });
        assert!(matches!(result, Err(Error::Interrupted)));
    }
}
