//! Parallel loops, and stopping long work on request.
//!
//! The calling thread takes part in the work, so it starts at once and can poll for Ctrl-C.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use super::interrupt::POLL_INTERVAL;
pub use super::interrupt::{check_interrupt, set_interrupt_check, uninterrupted};
use super::pool::{Pool, new_pool, own_pool, replace_shared_pool, shared_pool};
pub use super::pool::{read_environment, set_threads, thread_count};

pub use super::system::lock;
use rayon::slice::ParallelSliceMut;

use crate::{Error, Result};

/// Below this many floating-point operations, sharing them costs more than it saves.
const PARALLEL_FLOPS: f64 = 1.5e6;
/// Work of more operations than this may outlast a user's patience after Ctrl-C.
const PATIENT_FLOPS: f64 = 1e10;

thread_local! {
    static IN_PARALLEL_LOOP: Cell<bool> = const { Cell::new(false) };
}

/// The pool, if work of this many operations gains from it.
fn pool_for(flops: f64) -> Option<Arc<Pool>> {
    if flops < PARALLEL_FLOPS || IN_PARALLEL_LOOP.get() {
        return None;
    }
    match own_pool() {
        Some(own) => own.filter(|pool| pool.size() > 1),
        None => Some(thread_count()).filter(|&threads| threads > 1).and_then(shared_pool),
    }
}

/// Starts the threads that large work would use, so that their memory is taken. Says how many it
/// will set to work: none, inside a parallel loop.
pub(crate) fn start() -> usize {
    let alone = usize::from(!IN_PARALLEL_LOOP.get());
    pool_for(f64::INFINITY).map_or(alone, |pool| pool.size())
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
    let helpers = items.size_hint().1.unwrap_or(usize::MAX).min(pool.size()) - 1;
    let queue = Mutex::new(items.enumerate());
    let failures = Mutex::new(Vec::new());
    let stop = AtomicBool::new(false);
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
    pool.share(helpers, &work);
    let failures = std::mem::take(&mut *lock(&failures));
    let first = failures.into_iter().min_by_key(|(i, error)| (*error != Error::Interrupted, *i));
    first.map_or(Ok(()), |(_, error)| Err(error))
}

/// Reorders tasks that fill consecutive parts of a fresh array, so that each thread has a region.
/// Threads that first touch the same huge page would each clear one.
pub fn apart<T>(tasks: impl Iterator<Item = T>) -> impl ExactSizeIterator<Item = T> {
    let mut tasks: Vec<_> = tasks.enumerate().collect();
    if tasks.len() > 2 {
        let region = tasks.len().div_ceil(thread_count());
        tasks.sort_by_key(|(index, _)| index % region);
    }
    tasks.into_iter().map(|(_, task)| task)
}

/// Runs `task` on every item, for short work that cannot fail and is not interrupted.
///
/// Each thread starts on its own run of neighbouring items, so that loops over the same data find it
/// in the same core's cache. It takes its largest first, and then the smallest that others have left.
pub fn distribute<T: Send>(
    items: impl IntoIterator<Item = T>,
    flops: f64,
    size: impl Fn(&T) -> usize,
    task: impl Fn(T) + Sync,
) {
    let Some(pool) = pool_for(flops) else { return items.into_iter().for_each(task) };
    let items: Vec<T> = items.into_iter().collect();
    let (threads, total) = (pool.size().min(items.len()), items.iter().map(&size).sum::<usize>());
    if threads < 2 {
        return items.into_iter().for_each(task);
    }
    let (mut runs, mut before) = (Vec::from_iter((0..threads).map(|_| VecDeque::new())), 0);
    for item in items {
        let middle = before + size(&item) / 2;
        before += size(&item);
        runs[middle * threads / (total + 1)].push_back(item);
    }
    runs.iter_mut().for_each(|run| run.make_contiguous().sort_by_key(|item| Reverse(size(item))));
    let (runs, arrived) = (Vec::from_iter(runs.into_iter().map(Mutex::new)), AtomicUsize::new(0));
    pool.share(threads - 1, &|| {
        let (_guard, own) = (LoopGuard::enter(), arrived.fetch_add(1, Relaxed));
        std::iter::from_fn(|| lock(&runs[own]).pop_front()).for_each(&task);
        for other in (1..threads).map(|step| &runs[(own + step) % threads]) {
            std::iter::from_fn(|| lock(other).pop_back()).for_each(&task);
        }
    });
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
    let saturated = pool.size() == 2;
    let (first, second) = (Claimed::new(first), Claimed::new(second));
    pool.share(1, &|| {
        let _guard = saturated.then(LoopGuard::enter);
        first.run();
        second.run();
    });
    (first.into_result(), second.into_result())
}

/// Runs a few jobs that cannot poll for interrupts and may use threads themselves, each of about
/// `work` operations. They go side by side if they are of similar size, and otherwise in turn.
pub fn side_by_side<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: &[f64],
    job: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    fn run<T: Send, U: Send>(
        mut items: Vec<T>,
        work: &[f64],
        job: &(impl Fn(T) -> Result<U> + Sync),
    ) -> Result<Vec<U>> {
        let (early, late) = work.split_at(work.len() / 2);
        let [a, b] = [early, late].map(|half| half.iter().sum::<f64>());
        if a.min(b) < PARALLEL_FLOPS || a.max(b) > 8.0 * a.min(b) {
            return items.into_iter().map(job).collect();
        }
        let rest = items.split_off(early.len());
        let (first, second) = join(a.min(b), || run(items, early, job), || run(rest, late, job));
        Ok(first?.into_iter().chain(second?).collect())
    }
    run(items.into_iter().collect(), work, &job)
}

/// A job for whichever thread comes to it first.
struct Claimed<F, T> {
    job: Mutex<Option<F>>,
    result: Mutex<Option<T>>,
}

impl<F: FnOnce() -> T, T> Claimed<F, T> {
    fn new(job: F) -> Self {
        Self { job: Mutex::new(Some(job)), result: Mutex::new(None) }
    }

    fn run(&self) {
        let Some(job) = lock(&self.job).take() else { return };
        *lock(&self.result) = Some(job());
    }

    fn into_result(self) -> T {
        lock(&self.result).take().expect("whoever took the job has finished it")
    }
}

/// Sorts by the first of each pair, on all threads if `flops` pays for it.
pub fn sort<T: Send>(pairs: &mut [(i64, T)], flops: f64) {
    match pool_for(flops) {
        Some(pool) => pool.install(|| pairs.par_sort_unstable_by_key(|pair| pair.0)),
        None => pairs.sort_unstable_by_key(|pair| pair.0),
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
    if flops < PATIENT_FLOPS || IN_PARALLEL_LOOP.get() || own_pool().is_some() {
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
    fn nested_work_from_many_callers_is_done_once_and_panics_reach_their_own() {
        fn leaves(depth: usize) -> usize {
            let half = || leaves(depth - 1);
            if depth == 0 {
                return map(5, 1e9, Ok).unwrap().iter().sum::<usize>() / 10;
            }
            let (first, second) = join(1e9, half, half);
            first + second
        }
        set_threads(Some(5));
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        assert_eq!(leaves(5), 32);
                        let failing = || distribute(0..9, 1e9, |_| 1, |i| assert_ne!(i, 8));
                        assert!(catch_unwind(failing).is_err());
                    }
                });
            }
        });
        set_threads(None);
    }

    #[test]
    fn the_earliest_error_wins() {
        let outcome = for_each(0..1000, 1e9, |i| if i < 7 { Ok(()) } else { Err(invalid!("{i}")) });
        assert_eq!(outcome, Err(invalid!("7")));
    }
}
