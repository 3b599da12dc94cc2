//! The thread pool, and stopping long work on request.
//!
//! The calling thread takes part in the work, so it starts at once and can poll for Ctrl-C.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak, mpsc};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, linalg, memory};

/// Below this many floating-point operations, waking a thread costs more than it saves.
const PARALLEL_FLOPS: f64 = 4e6;
/// Work of more operations than this may outlast a user's patience after Ctrl-C.
const PATIENT_FLOPS: f64 = 1e10;
/// How long a thread that has run out of work waits awake for the others.
const SPIN: Duration = Duration::from_micros(50);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The address space of a new thread: its stack, and the heap that the allocator sets aside for it.
const NEW_THREAD_BYTES: f64 = 72e6;

static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);
/// `OMP_NUM_THREADS` as last read; 0 before that.
static ENVIRONMENT_LIMIT: AtomicUsize = AtomicUsize::new(0);
static INTERRUPT_CHECK: OnceLock<fn() -> bool> = OnceLock::new();
/// The pool, with the process that owns its threads. Nothing waits for this lock: a fork may have
/// copied it while another thread held it.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

thread_local! {
    /// On a worker, its pool. Callers hold that while they wait, so it dies if its work is unwanted.
    static OWN_POOL: OnceCell<Weak<ThreadPool>> = const { OnceCell::new() };
    static IN_PARALLEL_LOOP: Cell<bool> = const { Cell::new(false) };
    static UNINTERRUPTED: Cell<bool> = const { Cell::new(false) };
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
    static CORES: Cell<Option<(Instant, u32, usize)>> = const { Cell::new(None) };
}

/// Sets the thread count; `None` returns to the default.
pub fn set_threads(count: Option<usize>) {
    CHOSEN_THREADS.store(count.unwrap_or(0), Relaxed);
}

/// The thread count: what was set, or else the cores allowed, capped by `OMP_NUM_THREADS`.
pub fn thread_count() -> usize {
    match CHOSEN_THREADS.load(Relaxed) {
        0 => environment_limit().min(allowed_cores()),
        chosen => chosen,
    }
}

/// Reads `OMP_NUM_THREADS` again. Reading can crash while another thread changes the environment,
/// so a host calls this when it knows that none does.
pub fn read_environment() {
    let limits = std::env::var("OMP_NUM_THREADS").unwrap_or_default();
    let limit = limits.split(',').next().and_then(|first| first.trim().parse().ok());
    ENVIRONMENT_LIMIT.store(limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX), Relaxed);
}

fn environment_limit() -> usize {
    if ENVIRONMENT_LIMIT.load(Relaxed) == 0 {
        read_environment();
    }
    ENVIRONMENT_LIMIT.load(Relaxed)
}

/// Affinity and cgroup quotas can change, but reading them opens files, so keep them for a moment.
fn allowed_cores() -> usize {
    let process = std::process::id();
    match CORES.get() {
        Some((read, owner, cores)) if owner == process && read.elapsed() < POLL_INTERVAL => cores,
        _ => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            CORES.set(Some((Instant::now(), process, cores)));
            cores
        }
    }
}

/// Installs the host's test for "stop now". It is called only on threads that entered this crate.
pub fn set_interrupt_check(check: fn() -> bool) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// Fails if the host wants the work stopped. Costs a clock read, so call it every few microseconds
/// at most.
pub fn check_interrupt() -> Result<()> {
    if let Some(abandoned) = OWN_POOL.with(|own| own.get().map(|pool| pool.strong_count() == 0)) {
        return if abandoned { Err(Error::Interrupted) } else { Ok(()) };
    }
    let Some(interrupted) = INTERRUPT_CHECK.get() else { return Ok(()) };
    let due = LAST_POLL.get().is_none_or(|last| last.elapsed() > POLL_INTERVAL);
    if due && !UNINTERRUPTED.get() {
        LAST_POLL.set(Some(Instant::now()));
        if interrupted() {
            return Err(Error::Interrupted);
        }
    }
    Ok(())
}

/// Runs a short job that must finish, or that holds a lock which the host's check might want.
pub fn uninterrupted<T>(job: impl FnOnce() -> T) -> T {
    let before = UNINTERRUPTED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(job));
    UNINTERRUPTED.set(before);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `None` if the system has no threads to give, or no room for them.
fn new_pool(threads: usize) -> Option<Arc<ThreadPool>> {
    let each = NEW_THREAD_BYTES + linalg::scratch_bytes();
    (0..threads).map(|_| memory::trial(each)).collect::<Option<Vec<_>>>()?;
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("ppa-{i}"));
    let pool = Arc::new(builder.build().ok()?);
    let ready = pool.broadcast(|_| {
        OWN_POOL.with(|own| own.set(Arc::downgrade(&pool))).is_ok() && linalg::claim_scratch()
    });
    ready.into_iter().all(|ready| ready).then_some(pool)
}

/// This process's pool, if it can be had at once.
fn shared_pool(threads: usize) -> Option<Arc<ThreadPool>> {
    let process = std::process::id();
    let kept = (0..1000).find_map(|_| POOL.try_lock().ok())?.clone();
    let suits = |(owner, pool): &(u32, Arc<ThreadPool>)| {
        *owner == process && pool.current_num_threads() == threads
    };
    let pool = kept.filter(suits).map(|(_, pool)| pool);
    pool.or_else(|| new_pool(threads).inspect(|fresh| replace_shared_pool(Some(fresh.clone()))))
}

fn replace_shared_pool(pool: Option<Arc<ThreadPool>>) {
    let process = std::process::id();
    let pool = pool.map(|pool| (process, pool));
    let previous = POOL.try_lock().ok().and_then(|mut kept| std::mem::replace(&mut *kept, pool));
    if previous.as_ref().is_some_and(|(owner, _)| *owner != process) {
        // A pool inherited through fork has no threads, and its locks may be held for ever.
        std::mem::forget(previous);
    }
}

/// The pool, if work of this many operations gains from it.
fn pool_for(flops: f64) -> Option<Arc<ThreadPool>> {
    if flops < PARALLEL_FLOPS || IN_PARALLEL_LOOP.get() {
        return None;
    }
    match OWN_POOL.with(|own| own.get().map(Weak::upgrade)) {
        Some(own) => own.filter(|pool| pool.current_num_threads() > 1),
        None => Some(thread_count()).filter(|&threads| threads > 1).and_then(shared_pool),
    }
}

/// Starts the threads that large work would use, so that their memory is taken. Says how many it
/// will set to work: none, inside a parallel loop.
pub(crate) fn start() -> usize {
    let alone = usize::from(!IN_PARALLEL_LOOP.get());
    pool_for(f64::INFINITY).map_or(alone, |pool| pool.current_num_threads())
}

/// Marks this thread as busy in a parallel loop, so that nested work stays on it.
struct LoopGuard(bool);

impl LoopGuard {
    fn enter() -> Self {
        Self(IN_PARALLEL_LOOP.replace(true))
    }
}

impl Drop for LoopGuard {
    fn drop(&mut self) {
        IN_PARALLEL_LOOP.set(self.0);
    }
}

/// Runs `job` on this thread alone, for a host that does its own scheduling.
pub fn alone<T>(job: impl FnOnce() -> T) -> T {
    let _guard = LoopGuard::enter();
    job()
}

/// Runs `task` on every item, on all threads if `flops`, the work of the whole loop, pays for it.
///
/// Items start in order. After an error or an interrupt no more start, and the error of the
/// earliest item is returned. Keep an item under a tenth of a second or so.
pub fn for_each<T: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    flops: f64,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let mut items = items.into_iter();
    let several = items.size_hint().1.is_none_or(|most| most > 1);
    let Some(pool) = several.then(|| pool_for(flops)).flatten() else {
        let long = flops >= PARALLEL_FLOPS;
        return items.try_for_each(|item| {
            task(item)?;
            if long { check_interrupt() } else { Ok(()) }
        });
    };
    let helpers = items.size_hint().1.unwrap_or(usize::MAX).min(pool.current_num_threads()) - 1;
    let queue = Mutex::new(items.enumerate());
    let failures = Mutex::new(Vec::new());
    let stop = AtomicBool::new(false);
    let busy = AtomicUsize::new(helpers);
    let work = || {
        let _guard = LoopGuard::enter();
        while !stop.load(Relaxed) {
            let Some((index, item)) = lock(&queue).next() else { break };
            if let Err(error) = task(item).and_then(|()| check_interrupt()) {
                stop.store(true, Relaxed);
                lock(&failures).push((index, error));
            }
        }
    };
    pool.in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| (work(), busy.fetch_sub(1, Relaxed)).0));
        work();
        // The scope would go to sleep at once, and waking can take longer than a short loop's work.
        let idle = Instant::now();
        while busy.load(Relaxed) > 0 && idle.elapsed() < SPIN {
            std::hint::spin_loop();
        }
    });
    let failures = std::mem::take(&mut *lock(&failures));
    let first = failures.into_iter().min_by_key(|(i, error)| (*error != Error::Interrupted, *i));
    first.map_or(Ok(()), |(_, error)| Err(error))
}

/// As [`for_each`], for short work that cannot fail and is not interrupted.
pub fn spread<T: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    flops: f64,
    task: impl Fn(T) + Sync,
) {
    let task = |item| {
        task(item);
        Ok(())
    };
    // This stops early only within an abandoned job, whose result nobody will see.
    uninterrupted(|| for_each(items, flops, task)).ok();
}

/// `task(0), task(1), …` in order, computed as in [`for_each`].
pub fn map<T: Send>(
    count: usize,
    flops: f64,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
    for_each(results.iter_mut().enumerate(), flops, |(index, slot)| {
        *slot = Some(task(index)?);
        Ok(())
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// Merges `task(0), task(1), …` along a fixed binary tree, so the result is the same on any thread
/// count, rounding grows only with the depth, and few partial results exist at once.
pub fn reduce<T: Send>(
    count: usize,
    flops: f64,
    task: impl Fn(usize) -> Result<T> + Sync,
    merge: impl Fn(&mut T, T) + Sync,
) -> Result<Option<T>> {
    if count == 1 {
        return task(0).map(Some);
    }
    let waiting = Mutex::new(HashMap::new());
    for_each(0..count, flops, |mut node| {
        let mut value = task(node)?;
        let mut level_size = count;
        loop {
            if (node ^ 1) < level_size || level_size == 1 {
                let mut waiting = lock(&waiting);
                let Some(mut sibling) = waiting.remove(&(level_size, node ^ 1)) else {
                    waiting.insert((level_size, node), value);
                    return Ok(());
                };
                drop(waiting);
                if node % 2 == 1 {
                    std::mem::swap(&mut value, &mut sibling);
                }
                merge(&mut value, sibling);
            }
            (node, level_size) = (node / 2, level_size.div_ceil(2));
        }
    })?;
    Ok(lock(&waiting).remove(&(1, 0)))
}

/// Runs two jobs of about equal size, side by side if `flops` pays for it.
pub fn join<A: Send, B: Send>(
    flops: f64,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let Some(pool) = pool_for(flops) else { return (first(), second()) };
    // With only two threads each job has one, and splitting it further would be wasted effort.
    let saturated = pool.current_num_threads() == 2;
    pool.join(
        || (saturated.then(LoopGuard::enter), first()).1,
        || (saturated.then(LoopGuard::enter), second()).1,
    )
}

/// Runs library code that spreads itself over the current pool; it is told how many threads to use.
pub fn with_pool<T: Send>(flops: f64, job: impl FnOnce(usize) -> T + Send) -> T {
    match pool_for(flops) {
        Some(pool) => pool.install(|| job(pool.current_num_threads())),
        None => job(1),
    }
}

/// Runs a job that cannot poll for interrupts, such as a large decomposition.
///
/// A long one runs on the pool while the caller polls. If interrupted it runs on unseen as far as
/// its next [`check_interrupt`], which is why it must own its data, and later work gets a fresh pool.
pub fn abandonable<T: Send + 'static>(
    flops: f64,
    job: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if flops < PATIENT_FLOPS || IN_PARALLEL_LOOP.get() || rayon::current_thread_index().is_some() {
        return job();
    }
    // With a limit of one, each of the host's threads still has one to itself.
    let pool = if thread_count() > 1 { pool_for(flops) } else { new_pool(1) };
    let Some(pool) = pool else { return job() };
    let (sender, receiver) = mpsc::channel();
    pool.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
    loop {
        if let Ok(outcome) = receiver.recv_timeout(POLL_INTERVAL) {
            return outcome.unwrap_or_else(|panic| resume_unwind(panic));
        }
        check_interrupt().inspect_err(|_| replace_shared_pool(None))?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invalid;

    #[test]
    fn reduce_merges_in_order_along_one_tree() {
        let tree = |count, flops| {
            let leaf = |i: usize| Ok(i.to_string());
            reduce(count, flops, leaf, |a, b| *a = format!("({a} {b})")).unwrap()
        };
        assert_eq!(tree(0, 1e9), None);
        assert_eq!(tree(5, 1e9).unwrap(), "(((0 1) (2 3)) 4)");
        for count in 1..70 {
            assert_eq!(tree(count, 1e9), tree(count, 0.0));
        }
    }

    #[test]
    fn the_earliest_error_wins() {
        let outcome = for_each(0..1000, 1e9, |i| if i < 7 { Ok(()) } else { Err(invalid!("{i}")) });
        assert_eq!(outcome, Err(invalid!("7")));
    }
}
