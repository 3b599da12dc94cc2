//! The products of the middles at every distance at once, from Fourier transforms.
//!
//! Each block of rows is padded with as many zeros. The transform of two blocks in a row is then the
//! first's plus the second's with alternating signs, and the cross-spectrum of that with the first
//! block holds all the products whose earlier row lies in it. The cost is that of three distances.

use std::sync::Arc;

use ndarray::{Array2, s};
use realfft::num_complex::Complex64;
use realfft::{RealFftPlanner, RealToComplex};

use super::plan::{BATCH, Plan};
use super::{Middles, Stretch};
use crate::Result;
use crate::kernels::{Lookahead, Padded, vectorised};
use crate::moments::accumulator::add_block_products;
use crate::rows::{Rows, Shift};
use crate::runtime::{chunks, threads};

const SIZES: &str = "the buffers were made for this transform";

struct Spectra {
    forward: Arc<dyn RealToComplex<f64>>,
    /// For each frequency, the real and then the imaginary parts of each block held, row by row.
    held: Vec<Padded>,
    /// For each block held: whether it is an earlier one, and whether the next goes on from it.
    roles: Vec<[bool; 2]>,
    /// For each frequency, the three real products that make a complex one (Gauss's trick).
    sums: Vec<[Padded; 3]>,
}

/// Sums the products whose earlier row lies in one of the stretches.
pub(super) fn sum(
    rows: &Rows,
    plan: &Plan,
    stretches: &[Stretch],
    centres: &[Vec<f64>],
    block: usize,
) -> Result<Middles> {
    let (width, mut planner) = (plan.width(), RealFftPlanner::new());
    let mut spectra = Spectra {
        forward: planner.plan_fft_forward(2 * block),
        held: vec![Padded::zeros(2 * (BATCH + 1), width); block + 1],
        roles: Vec::new(),
        sums: vec![std::array::from_fn(|_| Padded::zeros(width, width)); block + 1],
    };
    let mut values: Vec<Padded> =
        plan.series.iter().map(|s| Padded::zeros(block, s.width)).collect();
    let mut shifts: Vec<Shift> = centres.iter().cloned().map(Shift::new).collect();
    let mut uncounted = shifts.clone();
    for Stretch { run, rows: own } in stretches {
        for batch in chunks(own.clone(), BATCH * block) {
            if spectra.roles.len() + batch.len().div_ceil(block) > BATCH {
                spectra.multiply()?;
            }
            for part in chunks(batch.start..run.len().min(batch.end + block), block) {
                let counts = part.start < batch.end;
                let shifts = if counts { &mut shifts } else { &mut uncounted };
                for ((series, values), shift) in plan.series.iter().zip(&mut values).zip(shifts) {
                    series.load(rows, run, part.clone(), (values, 0), Some(shift));
                }
                spectra.add(&values, part.len(), [counts, part.end < run.len()]);
            }
        }
    }
    spectra.multiply()?;

    let backward = planner.plan_fft_inverse(2 * block);
    let (mut spectrum, mut found) = (backward.make_input_vec(), backward.make_output_vec());
    let mut scratch = backward.make_scratch_vec();
    let first =
        |index: usize| plan.series[..index].iter().map(|series| series.width).sum::<usize>();
    let mut products = Vec::new();
    for alike in plan.classes.chunk_by(|a, b| (a.early, a.late) == (b.early, b.late)) {
        let [early, late] = [alike[0].early, alike[0].late];
        let (shape, corner) =
            ((plan.series[early].width, plan.series[late].width), [early, late].map(first));
        let mut own = vec![Array2::zeros(shape); alike.len()];
        for (i, j) in ndarray::indices(shape) {
            for (f, (entry, sums)) in spectrum.iter_mut().zip(&spectra.sums).enumerate() {
                let [real, imaginary, mixed] =
                    sums.each_ref().map(|sum| sum.row(corner[0] + i)[corner[1] + j]);
                let odd = if f % block == 0 { 0.0 } else { mixed - real + imaginary };
                *entry = Complex64::new(real + imaginary, odd) / (2 * block) as f64;
            }
            backward.process_with_scratch(&mut spectrum, &mut found, &mut scratch).expect(SIZES);
            own.iter_mut().zip(alike).for_each(|(own, class)| own[[i, j]] = found[class.distance]);
        }
        products.extend(own);
    }
    Ok(Middles { products, sums: shifts.into_iter().map(|shift| shift.sums).collect() })
}

impl Spectra {
    /// Transforms the first `len` rows of each series.
    fn add(&mut self, values: &[Padded], len: usize, role: [bool; 2]) {
        let (forward, slot) = (&self.forward, self.roles.len());
        let (mut column, mut scratch) = (forward.make_input_vec(), forward.make_scratch_vec());
        let mut spectrum = forward.make_output_vec();
        let columns =
            values.iter().flat_map(|values| (0..values.columns()).map(move |j| (values, j)));
        for (place, (values, j)) in columns.enumerate() {
            let entries = values.as_slice()[j..].iter().step_by(values.stride());
            column[..len].iter_mut().zip(entries).for_each(|(out, entry)| *out = *entry);
            column[len..].fill(0.0);
            forward.process_with_scratch(&mut column, &mut spectrum, &mut scratch).expect(SIZES);
            for (held, entry) in self.held.iter_mut().zip(&spectrum) {
                let stride = held.stride();
                let parts = &mut held.as_mut_slice()[2 * slot * stride + place..];
                (parts[0], parts[stride]) = (entry.re, entry.im);
            }
        }
        self.roles.push(role);
    }

    /// Adds the cross-spectra of the blocks held, and lets them go.
    fn multiply(&mut self) -> Result<()> {
        let earlier: Vec<usize> =
            (0..self.roles.len()).filter(|&slot| self.roles[slot][0]).collect();
        let operands = || -> [Padded; 3] {
            std::array::from_fn(|_| Padded::zeros(earlier.len(), self.held[0].columns()))
        };
        let (mut early, mut late) = (operands(), operands());
        for (f, (held, sums)) in self.held.iter().zip(&mut self.sums).enumerate() {
            vectorised(
                #[inline(always)]
                || {
                    for (row, &slot) in earlier.iter().enumerate() {
                        let continues = self.roles[slot][1];
                        let sign = f64::from(continues) * [1.0, -1.0][f % 2];
                        let next = slot + usize::from(continues);
                        let [re, im, next_re, next_im] =
                            [2 * slot, 2 * slot + 1, 2 * next, 2 * next + 1]
                                .map(|row| held.row(row));
                        let len = re.len();
                        let [a, b, c] = early.each_mut().map(|part| &mut part.row_mut(row)[..len]);
                        let [x, y, z] = late.each_mut().map(|part| &mut part.row_mut(row)[..len]);
                        for j in 0..len {
                            (a[j], b[j], c[j]) = (re[j], im[j], re[j] - im[j]);
                            (x[j], y[j]) = (re[j] + sign * next_re[j], im[j] + sign * next_im[j]);
                            z[j] = x[j] + y[j];
                        }
                    }
                },
            );
            for ((sum, early), late) in sums.iter_mut().zip(&early).zip(&late) {
                let early = early.view().slice_move(s![..earlier.len(), ..]);
                add_block_products(sum, early, late, false, &mut Lookahead::default());
            }
        }
        self.roles.clear();
        threads::check_interrupt()
    }
}
