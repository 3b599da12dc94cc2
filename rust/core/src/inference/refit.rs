//! Fitting the same rows many times over, each time with other counts.
//!
//! Well-conditioned rows take a short cut: their moments come from a standardised single-precision
//! copy, and are solved one per SIMD lane. Anything doubtful is an ordinary weighted fit.

use ndarray::{Array1, ArrayView1};
use pulp::{Simd, WithSimd};

use super::rough::{LARGEST, Rough, Sum};
use crate::kernels::lanes::{LANES, Number};
use crate::kernels::{Padded, arch};
use crate::linalg::{cholesky, invert_lower, squared_norm};
use crate::moments::{Moments, Preconditioner, Sample, Source};
use crate::rows::Rows;
use crate::solve::lanes::{Batch, Origin, fills_lanes, suits_lanes};
use crate::solve::{Pairs, solve};
use crate::whiten::{Choice, Input, Joint, Options, Reason, Route};
use crate::{Error, Result};

/// Beyond this width a library product is quicker.
const WIDEST: usize = 400;
/// Rounding of 1e-7, magnified this much, is still far below the spread of the resamples.
const MOST_CONDITION: f64 = 1e4;

pub(super) struct Refitter<'a> {
    rows: &'a Rows<'a>,
    options: &'a Options,
    precision: Vec<f64>,
    standardised: Option<Standardised>,
}

impl<'a> Refitter<'a> {
    pub fn new(rows: &'a Rows<'a>, options: &'a Options) -> Result<Self> {
        Ok(Self {
            rows,
            options,
            precision: rows.precision(),
            standardised: Standardised::new(rows)?,
        })
    }

    /// The moments under these counts, if the short cut gives them.
    pub fn moments(&self, counts: &Array1<f64>) -> Option<Moments> {
        self.standardised.as_ref()?.moments(counts.view())
    }

    /// The fit for each set of counts; `None` where too few distinct rows were drawn.
    pub fn refit(&self, counts: &[Array1<f64>]) -> Result<Vec<Option<Pairs>>> {
        let moments: Vec<_> = counts.iter().map(|counts| self.moments(counts)).collect();
        let mut fits = vec![None; counts.len()];
        if suits_lanes(self.rows.layout(), self.options)
            && fills_lanes(counts.len(), self.rows.width())
            && self.standardised.is_some()
        {
            arch().dispatch(InLanes { moments: &moments, refitter: self, fits: &mut fits });
        }
        for ((found, moments), counts) in fits.iter_mut().zip(&moments).zip(counts) {
            if found.is_none() {
                let rows = self.rows.reweighted(counts.view());
                let mut input = match moments {
                    Some(moments) => Input::from_summed_rows(&rows, moments, &self.precision),
                    None => Input::from_source(&rows),
                };
                *found = match solve(&mut input, self.options) {
                    Err(Error::TooFewRows(_)) => None,
                    outcome => Some(outcome?),
                };
            }
        }
        Ok(fits)
    }
}

struct Standardised {
    /// With a last column of ones, whose products are the sums.
    table: Rough,
    mean: Array1<f64>,
    std: Array1<f64>,
}

impl Standardised {
    fn new(rows: &Rows) -> Result<Option<Self>> {
        let (len, width) = (rows.len(), rows.width());
        if width > WIDEST.min(len / 2) || len * (width + 8) > LARGEST {
            return Ok(None);
        }
        let moments = rows.moments(&Preconditioner::default())?;
        let joint = Joint::from_moments(&moments, &rows.precision(), moments.sample(false)?);
        let condition =
            cholesky(&joint.correlation).map(|lower| squared_norm(&invert_lower(&lower)));
        let is_plain =
            |condition: f64| condition < MOST_CONDITION && joint.columns.are_clear(condition);
        let (mean, std) = (&joint.columns.mean, &joint.columns.std);
        let usable = |j: usize| moments.is_in_range(j) && std[j] > 0.0;
        if !((0..width).all(usable) && condition.is_some_and(is_plain)) {
            return Ok(None);
        }
        crate::runtime::memory::check_room(2.0 * (len * (width + 8)) as f64, "a copy of the rows")?;
        let mut values = Padded::zeros(len, width + 1);
        values.view_mut().column_mut(width).fill(1.0);
        rows.copy_to(0..len, 0..width, &mut values, 0);
        for row in 0..len {
            for ((value, mean), std) in values.row_mut(row).iter_mut().zip(mean).zip(std) {
                *value = (*value - mean) / std;
            }
        }
        Ok(Some(Self { table: Rough::new(&values.view()), mean: mean.clone(), std: std.clone() }))
    }

    /// `None` if these rows' mean is so far from that of all the rows that digits were lost.
    fn moments(&self, counts: ArrayView1<f64>) -> Option<Moments> {
        let width = self.mean.len();
        let mut by_count: Vec<Vec<[u32; 2]>> = Vec::new();
        for (row, &count) in (0..).zip(&counts) {
            if count as usize >= by_count.len() {
                by_count.resize_with(count as usize + 1, || Vec::with_capacity(counts.len() / 2));
            }
            by_count[count as usize].push([row; 2]);
        }
        let (mut sums, mut moments) = (Padded::zeros(width + 1, width), Moments::empty(width));
        for (count, terms) in by_count.iter().enumerate().skip(1) {
            let (factor, tables) = (count as f64, [&self.table; 2]);
            Sum { out: &mut sums, factor, tables, terms, triangle: true }.add();
            moments.rows += terms.len() as u64;
            moments.weight += factor * terms.len() as f64;
            moments.squared_weight += factor * factor * terms.len() as f64;
        }
        let (share, std) = (1.0 / moments.weight, self.std.as_slice()?);
        let offset: Vec<f64> = sums.row(width).iter().map(|sum| sum * share).collect();
        for (i, row) in moments.products.chunks_exact_mut(width).enumerate() {
            for (j, (entry, sum)) in row[..=i].iter_mut().zip(sums.row(i)).enumerate() {
                *entry = (sum * share - offset[i] * offset[j]) * std[i] * std[j];
            }
        }
        moments.origin = self.mean.to_vec();
        moments.offset = offset.iter().zip(std).map(|(offset, std)| offset * std).collect();
        (0..width).all(|j| moments.offset[j].powi(2) < moments.variance(j)).then_some(moments)
    }
}

/// Fills in the fits that the lane-wise solver can vouch for.
struct InLanes<'a> {
    moments: &'a [Option<Moments>],
    refitter: &'a Refitter<'a>,
    fits: &'a mut [Option<Pairs>],
}

impl WithSimd for InLanes<'_> {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let Refitter { rows, options, precision, .. } = self.refitter;
        let mut batch = Batch::new(simd, rows.layout(), Origin::Moments, options);
        let choice = Choice { route: Route::Lanes, reason: Reason::Quickest };
        for (moments, fits) in self.moments.chunks(LANES).zip(self.fits.chunks_mut(LANES)) {
            batch.rows = batch.rows.all(0.0);
            let filled = || moments.iter().enumerate().filter_map(|(i, m)| Some((i, m.as_ref()?)));
            filled().for_each(|(lane, moments)| _ = batch.load(lane, moments, precision));
            batch.solve_pairs();
            for (lane, _) in filled().filter(|&(lane, _)| batch.is_sound(lane)) {
                fits[lane] = Some(batch.pairs(lane, Sample::default(), choice));
            }
        }
    }
}
