//! Parallel execution of tasks that take microseconds, as the steps of a boosting round do.
//!
//! An idle rayon thread soon sleeps, and waking it takes longer than such a task. Here, waiting
//! threads poll for work instead. All functions must be called on a pool thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// A thread that finds no work for this long goes back to rayon, and sleeps.
const POLLING_TIMEOUT: Duration = Duration::from_micros(500);

/// Keeps other threads of the pool polling between the parallel steps of a loop.
pub struct PollingThreads {
    /// Includes the calling thread.
    thread_count: usize,
    is_active: Arc<AtomicBool>,
}

impl PollingThreads {
    pub fn new(thread_count: usize) -> Self {
        Self { thread_count, is_active: Arc::default() }
    }

    /// Starts the polling, unless it has not timed out since the last call.
    pub fn restart_polling(&self) {
        let (thread_count, is_active) = (self.thread_count, Arc::clone(&self.is_active));
        let Some(caller) = rayon::current_thread_index() else { return };
        if thread_count > 1 && !is_active.swap(true, Relaxed) {
            rayon::spawn_broadcast(move |context| {
                let distance =
                    (context.index() + context.num_threads() - caller) % context.num_threads();
                if (1..thread_count).contains(&distance) {
                    poll_until(|| Arc::strong_count(&is_active) == 1);
                    is_active.store(false, Relaxed);
                }
            });
        }
    }
}

/// Runs other tasks of the pool until `is_done`, or until there are none for [`POLLING_TIMEOUT`].
fn poll_until(is_done: impl Fn() -> bool) {
    let mut last_task_time = Instant::now();
    while !is_done() {
        if rayon::yield_now() == Some(rayon::Yield::Executed) {
            last_task_time = Instant::now();
        } else if last_task_time.elapsed() < POLLING_TIMEOUT {
            std::thread::yield_now();
        } else {
            return;
        }
    }
}

/// As [`rayon::join`]: this thread runs `first`, and an idle one may run `second`.
pub fn join_tasks<A, B: Send>(
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let (is_done, mut second_result) = (AtomicBool::new(false), None);
    let first_result = rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            second_result = Some(second());
            is_done.store(true, Release);
        });
        let result = first();
        poll_until(|| is_done.load(Acquire));
        result
    });
    (first_result, second_result.expect("the scope waits for its task"))
}

/// Calls `work` with `task_count` consecutive parts of `items`, in parallel. A part tends to go to
/// the same thread in each call, so its data stays in that thread's cache.
pub fn for_each_part<T: Send>(
    items: &mut [T],
    task_count: usize,
    work: &(dyn Fn(&mut [T]) + Sync),
) {
    if task_count <= 1 || items.len() <= 1 {
        return work(items);
    }
    let first_count = task_count / 2;
    let (first, second) = items.split_at_mut((items.len() * first_count).div_ceil(task_count));
    join_tasks(
        || for_each_part(first, first_count, work),
        || for_each_part(second, task_count - first_count, work),
    );
}
