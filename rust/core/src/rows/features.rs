//! Nonlinear features of a view's columns, made a block of rows at a time.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::{Rows, all_finite};
use crate::kernels::{Lookahead, Padded, exponentiate, set_product, vectorised, vectors};
use crate::runtime::{chunks, memory, threads};
use crate::{Result, require};

/// Rows whose features stay in cache between the steps that make them.
const BLOCK_ROWS: usize = 32;
const TASK_ROWS: usize = 1024;
/// In bandwidths. Values further out are moved here, where their squares still keep some digits.
const FARTHEST: f64 = 1e5;
/// The degree of the splines.
pub const CUBIC: usize = 3;

/// All that defines some features, as a model keeps and saves it.
#[derive(Clone, Debug, PartialEq)]
pub struct Basis {
    /// A kernel's landmarks, one per row; or each column's knots, in ascending order.
    pub points: Array2<f64>,
    /// The kernel's standard deviation along each column, with 0 for one that it ignores.
    /// Splines have none.
    pub bandwidths: Option<Array1<f64>>,
}

/// A [`Basis`], prepared for rows.
pub enum FeatureMap {
    /// A Gaussian bump on each landmark. A row in bandwidths from `centre`, followed by its squared
    /// length and by 1, times `exponents`, gives their logarithms.
    Kernel { centre: Vec<f64>, bandwidths: Vec<f64>, exponents: Padded },
    /// The cubic B-splines of each column on its distinct knots, which go on for three steps beyond
    /// each end. A column with one knot has none.
    Splines(Vec<Vec<f64>>),
}

impl FeatureMap {
    pub fn new(basis: &Basis) -> Self {
        let columns = basis.points.columns().into_iter();
        let Some(bandwidths) = &basis.bandwidths else {
            return Self::Splines(columns.map(extended_knots).collect());
        };
        let centre: Vec<f64> = columns.map(|column| median(column.to_vec())).collect();
        let (bandwidths, width) = (bandwidths.to_vec(), centre.len());
        let mut exponents = Padded::zeros(width + 2, basis.points.nrows());
        let mut line = vec![0.0; width + 2];
        for (j, landmark) in basis.points.outer_iter().enumerate() {
            standardise(landmark, &centre, &bandwidths, &mut line);
            (line[width], line[width + 1]) = (-0.5, -0.5 * line[width]);
            exponents.view_mut().column_mut(j).assign(&ndarray::aview1(&line));
        }
        Self::Kernel { centre, bandwidths, exponents }
    }

    /// How many features there are.
    pub fn width(&self) -> usize {
        match self {
            Self::Kernel { exponents, .. } => exponents.columns(),
            Self::Splines(columns) => columns.iter().map(|knots| spline_count(knots)).sum(),
        }
    }

    /// Writes the features of each of `rows`. Those of a row that is not finite mean nothing.
    pub fn fill(&self, rows: ArrayView2<f64>, mut out: ArrayViewMut2<f64>) {
        match self {
            Self::Kernel { centre, bandwidths, exponents } => {
                let mut lines = Padded::zeros(BLOCK_ROWS, exponents.rows());
                let mut bumps = Padded::zeros(BLOCK_ROWS, exponents.columns());
                for range in chunks(0..rows.nrows(), BLOCK_ROWS) {
                    for (i, row) in range.clone().enumerate() {
                        standardise(rows.row(row), centre, bandwidths, lines.row_mut(i));
                    }
                    let (used, entries) = (s![..range.len(), ..], range.len() * bumps.stride());
                    let lookahead = &mut Lookahead::default();
                    set_product(&mut bumps, lines.view().slice_move(used), exponents, lookahead);
                    exponentiate(&mut bumps.as_mut_slice()[..entries]);
                    for (i, row) in range.enumerate() {
                        let out = out.row_mut(row).into_slice().expect("rows are contiguous");
                        out.copy_from_slice(bumps.row(i));
                    }
                }
            }
            Self::Splines(columns) => {
                for (row, out) in rows.outer_iter().zip(out.outer_iter_mut()) {
                    let mut out = out.into_slice().expect("rows are contiguous");
                    out.fill(0.0);
                    for (&value, knots) in row.iter().zip(columns).filter(|(_, k)| !k.is_empty()) {
                        let (first, splines) = splines_at(value, knots);
                        out[first..][..=CUBIC].copy_from_slice(&splines);
                        out = &mut out[spline_count(knots)..];
                    }
                }
            }
        }
    }

    /// `coefficients · features + offset` for each row. A row that is dropped gives NaN.
    pub fn apply(
        &self,
        rows: &Rows,
        coefficients: ArrayView2<f64>,
        offset: ArrayView1<f64>,
    ) -> Result<Array2<f64>> {
        let (outputs, width) = (offset.len(), self.width());
        let columns = match self {
            Self::Kernel { centre, bandwidths, .. } => [centre.len(), bandwidths.len()],
            Self::Splines(columns) => [columns.len(); 2],
        };
        require!(
            columns == [rows.width(); 2] && coefficients.dim() == (outputs, width),
            "the features do not fit these rows or their coefficients; fit again"
        );
        rows.usable(|_, _| ())?;
        memory::check_room(rows.len() as f64 * outputs as f64, "the result")?;
        let mut result = Array2::zeros((rows.len(), outputs));
        let right = Padded::from_view(coefficients.t());
        let tasks = chunks(0..rows.len(), TASK_ROWS);
        let tasks = tasks.zip(result.axis_chunks_iter_mut(Axis(0), TASK_ROWS));
        let flops = rows.len() as f64 * (width * (2 * (rows.width() + outputs) + 40)) as f64;
        threads::for_each(tasks, flops, |(range, mut out)| {
            let [mut raw, mut features, mut image] =
                [rows.width(), width, outputs].map(|width| Padded::zeros(BLOCK_ROWS, width));
            let blocks = out.axis_chunks_iter_mut(Axis(0), BLOCK_ROWS);
            for (range, mut out) in chunks(range, BLOCK_ROWS).zip(blocks) {
                let used = s![..range.len(), ..];
                rows.copy_to(range, 0..rows.width(), &mut raw, 0);
                self.fill(raw.view().slice_move(used), features.view_mut().slice_move(used));
                let lookahead = &mut Lookahead::default();
                set_product(&mut image, features.view().slice_move(used), &right, lookahead);
                out.assign(&image.view().slice_move(used));
                out += &offset;
                let incomplete = (0..out.nrows()).filter(|&i| !all_finite(raw.row(i)));
                incomplete.for_each(|i| out.row_mut(i).fill(f64::NAN));
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// The upper median, or 0 if there are no values.
pub fn median(mut values: Vec<f64>) -> f64 {
    match values.len() {
        0 => 0.0,
        len => *values.select_nth_unstable_by(len / 2, f64::total_cmp).1,
    }
}

/// Writes a row in bandwidths from the centre, and then its squared length and 1.
fn standardise(row: ArrayView1<f64>, centre: &[f64], bandwidths: &[f64], out: &mut [f64]) {
    let (own, rest) = out.split_at_mut(centre.len());
    for (((out, value), centre), &bandwidth) in own.iter_mut().zip(row).zip(centre).zip(bandwidths)
    {
        let distance = if bandwidth > 0.0 { (value - centre) / bandwidth } else { 0.0 };
        *out = distance.clamp(-FARTHEST, FARTHEST);
    }
    let length = vectorised(
        #[inline(always)]
        || vectors::dot(own, own),
    );
    rest.copy_from_slice(&[length, 1.0]);
}

fn extended_knots(knots: ArrayView1<f64>) -> Vec<f64> {
    let mut knots = knots.to_vec();
    knots.dedup_by(|later, earlier| later <= earlier);
    let (&[first, second, ..], &[.., penultimate, last]) = (&knots[..], &knots[..]) else {
        return Vec::new();
    };
    let before = (1..=CUBIC).rev().map(|i| first - i as f64 * (second - first));
    let after = (1..=CUBIC).map(|i| last + i as f64 * (last - penultimate));
    before.chain(knots).chain(after).collect()
}

/// How many splines these extended knots carry.
pub fn spline_count(knots: &[f64]) -> usize {
    knots.len().saturating_sub(CUBIC + 1)
}

/// The first spline that is not zero at `value`, and the four that are not (Cox and de Boor).
/// Beyond the ends they are constant, so that no outlier gets an extreme score.
#[inline]
fn splines_at(value: f64, knots: &[f64]) -> (usize, [f64; CUBIC + 1]) {
    let inner = &knots[CUBIC..knots.len() - CUBIC];
    let value = value.max(inner[0]).min(inner[inner.len() - 1]);
    let first = inner[1..inner.len() - 1].partition_point(|&knot| knot <= value);
    let (near, mut splines) = (&knots[first + 1..][..2 * CUBIC], [1.0, 0.0, 0.0, 0.0]);
    for degree in 1..=CUBIC {
        let mut carried = 0.0;
        for i in 0..degree {
            let (left, right) = (near[CUBIC - degree + i], near[CUBIC + i]);
            let rising = splines[i] * ((value - left) / (right - left));
            (splines[i], carried) = (carried + splines[i] - rising, rising);
        }
        splines[degree] = carried;
    }
    (first, splines)
}
