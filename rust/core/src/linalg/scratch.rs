//! The packing space of faer's products.
//!
//! A thread's first product reserves twice the size of all the machine's level-3 caches, and aborts
//! the process if it cannot. Little of it is ever touched, but a cap on address space counts it all.

use std::cell::Cell;
use std::fs::{read_dir, read_to_string};
use std::path::Path;
use std::sync::OnceLock;

use faer::{Accum, Mat, Par};

use crate::memory;

/// Where the caches cannot be read, and for the small allocations around the large one.
const LEAST_BYTES: f64 = 8e6;

thread_local! {
    static CLAIMED: Cell<bool> = const { Cell::new(false) };
}

/// Has this thread reserve its space now, if there is room. Says whether it holds it.
pub fn claim_scratch() -> bool {
    if !CLAIMED.get() && memory::trial(scratch_bytes()).is_some() {
        let (mut out, factor) = (Mat::<f64>::zeros(24, 24), Mat::<f64>::zeros(24, 24));
        faer::linalg::matmul::matmul(&mut out, Accum::Replace, &factor, &factor, 1.0, Par::Seq);
        CLAIMED.set(true);
    }
    CLAIMED.get()
}

/// At least what one thread reserves.
pub fn scratch_bytes() -> f64 {
    static BYTES: OnceLock<f64> = OnceLock::new();
    *BYTES.get_or_init(|| {
        let processors = read_dir("/sys/devices/system/cpu").into_iter().flatten().flatten();
        LEAST_BYTES + 2.0 * processors.filter_map(|entry| cache_share(&entry.path())).sum::<f64>()
    })
}

/// A processor's level-3 cache in bytes, divided by the number that share it.
fn cache_share(processor: &Path) -> Option<f64> {
    let read = |name| read_to_string(processor.join("cache/index3").join(name)).ok();
    let kilobytes: f64 = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
    let mask = read("shared_cpu_map")?;
    let sharers: u32 =
        mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
    Some(1024.0 * kilobytes / f64::from(sharers.max(1)))
}
