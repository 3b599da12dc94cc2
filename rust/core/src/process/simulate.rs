//! Sample paths.
//!
//! One step is too little work to vectorise, so paths are cut into segments and several segments
//! advance together as one matrix product. The process is linear, so a segment can start from zero
//! and have the decaying trace of its true start added afterwards. Nothing here depends on the
//! thread count: a step's noise follows from its path and place, and the cuts follow from the sizes.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use super::doubling::{self, multiply};
use super::normals::{Normals, scrambled};
use super::{covariance_root, decay, narrow};
use crate::kernels::{Lookahead, Padded, add_product, vectorised};
use crate::runtime::threads;
use crate::{Result, require};

/// Steps between checks for Ctrl-C and for spent traces. Segments hold whole blocks.
const BLOCK: usize = 32;
/// Segments that advance together.
const GROUP: usize = 12;
/// Enough to occupy 24 threads, and few enough that a long path's segments outlast its memory.
const SEGMENTS: usize = 24 * GROUP;
/// The work in one group, at most, so that Ctrl-C is soon noticed.
const GROUP_FLOPS: usize = 4_000_000_000;

/// A stable process, prepared for drawing paths. States are rows, measured from the mean.
pub struct Simulator {
    /// `Aᵗ`.
    drift: Padded,
    noise_root: Padded,
    stationary_root: Padded,
    mean: Vec<f64>,
    /// For each state, the size below which a correction is lost in rounding.
    negligible: Vec<f64>,
}

/// Consecutive rows of one path.
struct Segment<'a> {
    path: usize,
    first_step: usize,
    rows: &'a mut [f64],
    /// The state that follows the last row.
    next: &'a mut [f64],
}

impl Segment<'_> {
    /// Empty past the end: a path's last segment may be shorter than the others of its group.
    #[inline(always)]
    fn row(&mut self, step: usize, states: usize) -> &mut [f64] {
        self.rows.get_mut(step * states..(step + 1) * states).unwrap_or_default()
    }
}

impl Simulator {
    /// `covariance` is the stationary one, from [`super::lyapunov`].
    pub fn new(
        transition: ArrayView2<f64>,
        noise: ArrayView2<f64>,
        covariance: ArrayView2<f64>,
        mean: ArrayView1<f64>,
    ) -> Result<Self> {
        let shape = (mean.len(), mean.len());
        require!(
            shape.0 > 0 && [transition.dim(), noise.dim(), covariance.dim()] == [shape; 3],
            "the matrices of a process must all be square, with one row for each entry of its mean"
        );
        let negligible = |std: f64| (std * f64::EPSILON / 4.0).max(f64::MIN_POSITIVE);
        Ok(Self {
            drift: Padded::from_view(transition.t()),
            noise_root: Padded::from_view(covariance_root(noise)?.view()),
            stationary_root: Padded::from_view(covariance_root(covariance)?.view()),
            mean: mean.to_vec(),
            negligible: decay::stds(covariance).into_iter().map(negligible).collect(),
        })
    }

    pub fn states(&self) -> usize {
        self.mean.len()
    }

    /// Fills `out`, of shape (paths, `steps`, states). Each path begins with its row of `start`, or
    /// else with a draw from the stationary state.
    pub fn fill(
        &self,
        out: &mut [f64],
        steps: usize,
        seed: u64,
        start: Option<ArrayView2<f64>>,
    ) -> Result<()> {
        let states = self.states();
        if out.is_empty() {
            return Ok(());
        }
        let paths = out.len().checked_div(steps.saturating_mul(states)).unwrap_or(0);
        require!(
            out.len() == paths * steps * states && start.is_none_or(|s| s.dim() == (paths, states)),
            "the output must hold whole paths, and start one row for each of them"
        );
        let flops = out.len() as f64 * (100.0 + 4.0 * states as f64);
        let (length, leap) = self.plan_segments(paths, steps)?;
        let per_path = steps.div_ceil(length);
        // Many short paths need no links, which would be as large as the output itself.
        let links = if per_path > 1 { paths * per_path } else { 0 };
        let mut nexts = Array2::zeros((links, states));
        let together = if narrow::suits(states) && length > 32 * BLOCK { 1 } else { GROUP };
        let segments = cut(out, &mut nexts, steps, length);
        threads::for_each(groups(segments, paths * per_path, together), flops, |group| {
            self.advance(group, seed, start)
        })?;
        if let Some(leap) = leap {
            carry_starts(&mut nexts, per_path, &leap);
            let segments = cut(out, &mut nexts, steps, length).filter(|s| s.first_step > 0);
            threads::for_each(groups(segments, links - paths, GROUP), flops, |group| {
                self.add_traces(group)
            })?;
        }
        if let Some(start) = start {
            // Taking the mean off and adding it back may have rounded the first row.
            for (path, start) in out.chunks_mut(steps * states).zip(start.outer_iter()) {
                ndarray::aview_mut1(&mut path[..states]).assign(&start);
            }
        }
        Ok(())
    }

    /// The length of a segment and, if paths are cut at all, the drift across that many steps.
    fn plan_segments(&self, paths: usize, steps: usize) -> Result<(usize, Option<Padded>)> {
        let states = self.states();
        let longest = GROUP_FLOPS / (GROUP * states * (100 + 4 * states));
        let blocks = (paths * steps / SEGMENTS).min(longest).div_ceil(BLOCK);
        // Narrow segments advance one by one, so they are cut only for the threads.
        let blocks = if narrow::suits(states) { blocks.max(512) } else { blocks };
        // An odd count keeps the segments of a group out of each other's cache sets.
        let length = (blocks | 1) * BLOCK;
        if length >= steps || paths * steps < 4 * states {
            return Ok((steps, None));
        }
        let leap = doubling::power(&self.drift, length)?;
        Ok(if self.agrees_with_steps(&leap, length) { (length, Some(leap)) } else { (steps, None) })
    }

    /// Repeated squaring loses digits for a strongly non-normal process, so try it on a typical state.
    fn agrees_with_steps(&self, leap: &Padded, length: usize) -> bool {
        let mut state = self.stationary_states(&[(0, 0)]);
        let (mut leapt, mut next) = (state.clone(), state.clone());
        multiply(&mut leapt, state.view(), leap);
        for step in 0..length {
            if step % BLOCK == 0 && self.is_spent(state.row(0)) {
                break;
            }
            multiply(&mut next, state.view(), &self.drift);
            std::mem::swap(&mut state, &mut next);
        }
        let errors = state.row(0).iter().zip(leapt.row(0)).map(|(a, b)| (a - b).abs());
        errors.zip(&self.negligible).all(|(error, negligible)| error <= 1e5 * negligible)
    }

    /// Whether what is left of a state is lost in rounding.
    fn is_spent(&self, trace: &[f64]) -> bool {
        trace.iter().zip(&self.negligible).all(|(trace, negligible)| trace.abs() <= *negligible)
    }

    fn stationary_states(&self, streams: &[(u64, usize)]) -> Padded {
        let mut normals = Normals::new(streams, self.stationary_root.rows());
        let mut states = Padded::zeros(streams.len(), self.states());
        multiply(&mut states, normals.draw(), &self.stationary_root);
        states
    }

    /// Writes each segment as if it began at the mean, unless it is the first of its path.
    fn advance(
        &self,
        mut group: Vec<Segment>,
        seed: u64,
        start: Option<ArrayView2<f64>>,
    ) -> Result<()> {
        let states = self.states();
        // Each path has one random stream for its start and one for its noise.
        let stream = |number: usize| scrambled(scrambled(seed) ^ scrambled(!(number as u64)));
        let start_streams: Vec<_> = group.iter().map(|s| (stream(2 * s.path), 0)).collect();
        let noise_streams: Vec<_> =
            group.iter().map(|s| (stream(2 * s.path + 1), s.first_step)).collect();
        let mut current = self.stationary_states(&start_streams);
        for (i, segment) in group.iter().enumerate() {
            if segment.first_step > 0 {
                current.row_mut(i).fill(0.0);
            } else if let Some(start) = start {
                let centred = &start.row(segment.path) - &ndarray::aview1(&self.mean);
                current.view_mut().row_mut(i).assign(&centred);
            }
        }
        if narrow::suits(states) && longest(&group) >= BLOCK * states {
            for (i, (segment, stream)) in group.iter_mut().zip(noise_streams).enumerate() {
                let matrices = [&self.drift, &self.noise_root];
                narrow::advance(current.row_mut(i), segment.rows, stream, matrices, &self.mean);
                threads::check_interrupt()?;
            }
        } else {
            self.advance_together(&mut group, &mut current, &noise_streams)?;
        }
        for (i, segment) in group.iter_mut().enumerate().filter(|(_, s)| !s.next.is_empty()) {
            segment.next.copy_from_slice(current.row(i));
        }
        Ok(())
    }

    fn advance_together(
        &self,
        group: &mut [Segment],
        current: &mut Padded,
        streams: &[(u64, usize)],
    ) -> Result<()> {
        let (states, mut next) = (self.states(), current.clone());
        let mut normals = Normals::new(streams, self.noise_root.rows());
        for step in 0..longest(group) / states {
            if step % BLOCK == 0 {
                threads::check_interrupt()?;
            }
            vectorised(
                #[inline(always)]
                || {
                    for (i, segment) in group.iter_mut().enumerate() {
                        let values = current.row(i).iter().zip(&self.mean);
                        for (out, (value, mean)) in segment.row(step, states).iter_mut().zip(values)
                        {
                            *out = value + mean;
                        }
                    }
                },
            );
            multiply(&mut next, current.view(), &self.drift);
            let (kicks, all) = (normals.draw(), |_| usize::MAX);
            add_product(&mut next, kicks, &self.noise_root, all, &mut Lookahead::default());
            std::mem::swap(current, &mut next);
        }
        Ok(())
    }

    /// Adds to each segment what is left of its true start, until that is lost in rounding.
    fn add_traces(&self, mut group: Vec<Segment>) -> Result<()> {
        let states = self.states();
        let mut traces = Padded::zeros(group.len(), states);
        group.iter().enumerate().for_each(|(i, s)| traces.row_mut(i).copy_from_slice(s.next));
        let mut next = traces.clone();
        for step in 0..longest(&group) / states {
            if step % BLOCK == 0 && (0..group.len()).all(|i| self.is_spent(traces.row(i))) {
                break;
            }
            for (i, segment) in group.iter_mut().enumerate() {
                let row = segment.row(step, states);
                row.iter_mut().zip(traces.row(i)).for_each(|(out, trace)| *out += trace);
            }
            multiply(&mut next, traces.view(), &self.drift);
            std::mem::swap(&mut traces, &mut next);
        }
        Ok(())
    }
}

/// Replaces each segment's next state by the true state at its own start.
fn carry_starts(nexts: &mut Array2<f64>, per_path: usize, leap: &Padded) {
    let (mut start, mut carried) = (Padded::zeros(1, leap.rows()), Padded::zeros(1, leap.rows()));
    for mut path in nexts.axis_chunks_iter_mut(Axis(0), per_path) {
        start.clear();
        for mut link in path.outer_iter_mut() {
            multiply(&mut carried, start.view(), leap);
            carried.view_mut().row_mut(0).scaled_add(1.0, &link);
            link.assign(&start.view().row(0));
            std::mem::swap(&mut start, &mut carried);
        }
    }
}

fn cut<'a>(
    out: &'a mut [f64],
    nexts: &'a mut Array2<f64>,
    steps: usize,
    length: usize,
) -> impl Iterator<Item = Segment<'a>> {
    let states = nexts.ncols();
    let mut nexts = nexts.outer_iter_mut().filter_map(|row| row.into_slice());
    let pieces = out.chunks_mut(steps * states).enumerate().flat_map(move |(path, rows)| {
        rows.chunks_mut(length * states).enumerate().map(move |(i, rows)| (path, i * length, rows))
    });
    pieces.map(move |(path, first_step, rows)| Segment {
        path,
        first_step,
        rows,
        next: nexts.next().unwrap_or_default(),
    })
}

fn groups<T>(
    mut items: impl Iterator<Item = T>,
    count: usize,
    size: usize,
) -> impl Iterator<Item = Vec<T>> {
    (0..count.div_ceil(size)).map(move |_| items.by_ref().take(size).collect())
}

fn longest(group: &[Segment]) -> usize {
    group.iter().map(|segment| segment.rows.len()).max().unwrap_or(0)
}
