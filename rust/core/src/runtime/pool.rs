//! How many threads to use, and this process's pool of them.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::helpers::Helpers;
use super::shortcut::Shortcut;
use super::system::{THREAD_BYTES, reserve};

/// How long a count of the cores is trusted.
const CORES_KEPT: Duration = Duration::from_millis(50);

static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);
/// `OMP_NUM_THREADS` as last read; 0 before that.
static ENVIRONMENT_LIMIT: AtomicUsize = AtomicUsize::new(0);
/// The pool, with the process that owns its threads. Nothing waits for this lock: a fork may have
/// copied it while another thread held it.
static POOL: Mutex<Option<(u32, Arc<Pool>)>> = Mutex::new(None);

thread_local! {
    static OWN_POOL: OnceCell<Weak<Pool>> = const { OnceCell::new() };
    static CORES: Cell<Option<(Instant, u32, usize)>> = const { Cell::new(None) };
}

pub(super) struct Pool {
    threads: ThreadPool,
    helpers: Arc<Helpers>,
}

impl Pool {
    pub fn size(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Runs `work` on this thread and on up to `helpers` others.
    pub fn share(&self, helpers: usize, work: &(dyn Fn() + Sync)) {
        if Shortcut::Helpers.is_on() {
            return self.helpers.share(&self.threads, helpers, work);
        }
        self.threads.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| work()));
            work();
        });
    }

    pub fn install(&self, job: impl FnOnce() + Send) {
        self.threads.install(job);
    }

    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.threads.spawn(job);
    }
}

/// On a worker, its pool. Callers hold that while they wait, so it is gone if its work is unwanted.
pub(super) fn own_pool() -> Option<Option<Arc<Pool>>> {
    OWN_POOL.with(|own| own.get().map(Weak::upgrade))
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
        Some((read, owner, cores)) if owner == process && read.elapsed() < CORES_KEPT => cores,
        _ => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            CORES.set(Some((Instant::now(), process, cores)));
            cores
        }
    }
}

/// `None` if the system has no threads to give, or no room for them.
pub(super) fn new_pool(threads: usize) -> Option<Arc<Pool>> {
    (0..threads).map(|_| reserve(THREAD_BYTES)).collect::<Option<Vec<_>>>()?;
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("ppa-{i}"));
    let pool = Arc::new(Pool { threads: builder.build().ok()?, helpers: Arc::default() });
    pool.threads.broadcast(|_| OWN_POOL.with(|own| drop(own.set(Arc::downgrade(&pool)))));
    Some(pool)
}

/// This process's pool, if it can be had at once.
pub(super) fn shared_pool(threads: usize) -> Option<Arc<Pool>> {
    let process = std::process::id();
    let kept = (0..1000).find_map(|_| POOL.try_lock().ok())?.clone();
    let suits = |(owner, pool): &(u32, Arc<Pool>)| *owner == process && pool.size() == threads;
    let pool = kept.filter(suits).map(|(_, pool)| pool);
    pool.or_else(|| new_pool(threads).inspect(|fresh| replace_shared_pool(Some(fresh.clone()))))
}

pub(super) fn replace_shared_pool(pool: Option<Arc<Pool>>) {
    let process = std::process::id();
    let pool = pool.map(|pool| (process, pool));
    let previous = POOL.try_lock().ok().and_then(|mut kept| std::mem::replace(&mut *kept, pool));
    if previous.as_ref().is_some_and(|(owner, _)| *owner != process) {
        // A pool inherited through fork has no threads, and its locks may be held for ever.
        std::mem::forget(previous);
    }
}
