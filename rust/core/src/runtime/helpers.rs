//! Handing work to the pool's threads while the caller does it too.
//!
//! A sleeping thread can take longer to wake than a product of 256 columns takes to finish. So a
//! helper stays awake for a moment after its work, and a caller never waits for one to arrive.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::system::lock;

/// How long a thread with nothing to do stays awake.
const PATIENCE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Helpers {
    queue: Mutex<Queue>,
    /// Whether the queue has a job, for watching without its lock.
    wanted: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Each job once for every helper that it could use.
    jobs: VecDeque<Arc<Job>>,
    /// Helpers that are watching the queue, or on their way to it.
    idle: usize,
}

struct Job {
    /// Helpers hold the read lock while they work; the caller takes the work back before it returns.
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Helpers {
    /// Runs `work` here, and on as many of `count` helpers as arrive before it returns here.
    pub fn share(self: &Arc<Self>, threads: &ThreadPool, count: usize, work: &(dyn Fn() + Sync)) {
        // SAFETY: the reference is used only under the read lock, and is removed under the write
        // lock below. Nothing in between unwinds: the work's panics are caught.
        let lent =
            unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
        let job = Arc::new(Job { work: RwLock::new(Some(lent)), panic: Mutex::new(None) });
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..self.post(&job, count) {
                let helpers = self.clone();
                threads.spawn(move || helpers.help());
            }
            work();
        }));
        self.edit(|queue| queue.jobs.retain(|other| !Arc::ptr_eq(other, &job)));
        let taken = watch(|| job.work.try_write().ok());
        *taken.unwrap_or_else(|| job.work.write().unwrap_or_else(PoisonError::into_inner)) = None;
        if let Some(panic) = outcome.err().or_else(|| lock(&job.panic).take()) {
            resume_unwind(panic);
        }
    }

    /// Says how many more helpers must be woken.
    fn post(&self, job: &Arc<Job>, count: usize) -> usize {
        self.edit(|queue| {
            queue.jobs.extend(std::iter::repeat_n(job, count).cloned());
            let lacking = queue.jobs.len().saturating_sub(queue.idle);
            queue.idle += lacking;
            lacking
        })
    }

    fn help(&self) {
        loop {
            let tired = watch(|| self.wanted.load(Relaxed).then_some(())).is_none();
            let job = self.edit(|queue| {
                let job = queue.jobs.pop_front();
                queue.idle -= usize::from(tired || job.is_some());
                job
            });
            match job {
                Some(job) => {
                    let work = job.work.read().unwrap_or_else(PoisonError::into_inner);
                    if let Some(Err(panic)) = work.map(|work| catch_unwind(AssertUnwindSafe(work)))
                    {
                        *lock(&job.panic) = Some(panic);
                    }
                    // Before the caller can go on, or its next job would wake another helper.
                    self.edit(|queue| queue.idle += 1);
                }
                None if tired => return,
                None => {}
            }
        }
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = lock(&self.queue);
        let outcome = change(&mut queue);
        self.wanted.store(!queue.jobs.is_empty(), Relaxed);
        outcome
    }
}

/// Waits awake for `ready` to give something, offering the core to any thread that needs it.
fn watch<T>(ready: impl Fn() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = (0..64).find_map(|_| (std::hint::spin_loop(), ready()).1) {
            return Some(found);
        }
        std::thread::yield_now();
    }
    None
}
