//! Fitting the same rows many times over, each time with other counts.
//!
//! Well-conditioned rows take a short cut: their moments come from a standardised single-precision
//! copy, and are solved one per SIMD lane. Anything doubtful is an ordinary weighted fit.

use ndarray::{Array1, ArrayView1};
use pulp::{Simd, WithSimd};

use super::rough::{LARGEST, Rough, Sum};
use crate::linalg::{cholesky, invert_lower, squared_norm};
use crate::moments::{Moments, Source, Transform};
use crate::pairs::{Options, Pairs, Sample, fit};
use crate::rows::Rows;
use crate::simd::{Padded, arch};
use crate::stack::batch::{Batch, Origin, fills_lanes, suits_lanes};
use crate::stack::lanes::LANES;
use crate::{Error, Result};

/// Beyond this width a library product is quicker.
const WIDEST: usize = 400;
/// Rounding of 1e-7, magnified this much, is still far below the spread of the resamples.
const MOST_AMPLIFICATION: f64 = 1e4;

pub(super) struct Refitter<'a> {
    rows: &'a Rows<'a>,
    options: &'a Options,
    standardised: Option<Standardised>,
}

impl<'a> Refitter<'a> {
    pub fn new(rows: &'a Rows<'a>, options: &'a Options) -> Result<Self> {
        Ok(Self { rows, options, standardised: Standardised::new(rows)? })
    }

    /// The moments under these counts, if the short cut gives them.
    pub fn moments(&self, counts: &Array1<f64>) -> Option<Moments> {
        self.standardised.as_ref()?.moments(counts.view())
    }

    /// The fit for each set of counts; `None` where too few distinct rows were drawn.
    pub fn refit(&self, counts: &[Array1<f64>]) -> Result<Vec<Option<Pairs>>> {
        let moments: Vec<_> = counts.iter().map(|counts| self.moments(counts)).collect();
        let mut fits = vec![None; counts.len()];
        if let &[p, q] = self.rows.widths()
            && suits_lanes(p + q, self.options)
            && fills_lanes(counts.len(), p + q)
            && self.standardised.is_some()
        {
            let options = self.options;
            arch().dispatch(InLanes {
                moments: &moments,
                widths: [p, q],
                options,
                fits: &mut fits,
            });
        }
        for ((found, moments), counts) in fits.iter_mut().zip(&moments).zip(counts) {
            if found.is_none() {
                let rows = self.rows.reweighted(counts.view());
                *found = match fit(&Summed { rows, moments: moments.as_ref() }, self.options) {
                    Err(Error::Invalid(_)) => None,
                    outcome => Some(outcome?),
                };
            }
        }
        Ok(fits)
    }
}

/// Weighted rows whose plain moments may be known already.
struct Summed<'a> {
    rows: Rows<'a>,
    moments: Option<&'a Moments>,
}

impl Source for Summed<'_> {
    fn widths(&self) -> &[usize] {
        self.rows.widths()
    }

    fn precision(&self) -> Array1<f64> {
        self.rows.precision()
    }

    fn moments(&self, transform: &Transform) -> Result<Moments> {
        match self.moments {
            Some(moments) if transform.is_identity() => Ok(moments.clone()),
            _ => self.rows.moments(transform),
        }
    }

    fn magnitudes(&self) -> Result<Array1<f64>> {
        self.rows.magnitudes()
    }

    fn in_memory(&self) -> Option<&Rows<'_>> {
        Some(&self.rows)
    }
}

struct Standardised {
    /// With a last column of ones, whose products are the sums.
    table: Rough,
    mean: Array1<f64>,
    spread: Array1<f64>,
}

impl Standardised {
    fn new(rows: &Rows) -> Result<Option<Self>> {
        let (len, width) = (rows.len(), rows.width());
        if width > WIDEST.min(len / 2) || len * (width + 8) > LARGEST {
            return Ok(None);
        }
        let moments = rows.moments(&Transform::default())?;
        let (mean, in_range) = (moments.mean(), (0..width).all(|j| moments.is_in_range(j)));
        let covariance = moments.into_covariance();
        let spread = covariance.diag().sqrt();
        let correlation = covariance / &spread / spread.view().insert_axis(ndarray::Axis(1));
        let amplification = cholesky(&correlation).map(|lower| squared_norm(&invert_lower(&lower)));
        // Columns that vary by little more than their own rounding need the solver's judgement.
        let noise = rows.precision() * mean.abs() / &spread;
        let plain = in_range && noise.iter().all(|&noise| noise < 1e-4);
        if !(plain && amplification.is_some_and(|bound| bound < MOST_AMPLIFICATION)) {
            return Ok(None);
        }
        crate::memory::check_room(2.0 * (len * (width + 8)) as f64, "a copy of the rows")?;
        let mut values = Padded::zeros(len, width + 1);
        values.view_mut().column_mut(width).fill(1.0);
        rows.copy_to(0..len, 0..width, &mut values, 0);
        for row in 0..len {
            for ((value, mean), spread) in values.row_mut(row).iter_mut().zip(&mean).zip(&spread) {
                *value = (*value - mean) / spread;
            }
        }
        Ok(Some(Self { table: Rough::new(&values.view()), mean, spread }))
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
        let (share, spread) = (1.0 / moments.weight, self.spread.as_slice()?);
        let offset: Vec<f64> = sums.row(width).iter().map(|sum| sum * share).collect();
        for (i, row) in moments.products.chunks_exact_mut(width).enumerate() {
            for (j, (entry, sum)) in row[..=i].iter_mut().zip(sums.row(i)).enumerate() {
                *entry = (sum * share - offset[i] * offset[j]) * spread[i] * spread[j];
            }
        }
        moments.origin = self.mean.to_vec();
        moments.offset =
            offset.iter().zip(spread).map(|(offset, spread)| offset * spread).collect();
        (0..width).all(|j| moments.offset[j].powi(2) < moments.variance(j)).then_some(moments)
    }
}

/// Fills in the fits that the lane-wise solver can vouch for.
struct InLanes<'a> {
    moments: &'a [Option<Moments>],
    widths: [usize; 2],
    options: &'a Options,
    fits: &'a mut [Option<Pairs>],
}

impl WithSimd for InLanes<'_> {
    type Output = ();

    fn with_simd<S: Simd>(self, simd: S) {
        let mut batch =
            Batch::new(simd, self.widths, Origin::Moments([f64::EPSILON; 2]), self.options);
        for (moments, fits) in self.moments.chunks(LANES).zip(self.fits.chunks_mut(LANES)) {
            batch.rows = batch.rows.all(0.0);
            let filled = || moments.iter().enumerate().filter_map(|(i, m)| Some((i, m.as_ref()?)));
            filled().for_each(|(lane, moments)| batch.load(lane, moments));
            batch.solve_pairs();
            for (lane, _) in filled().filter(|&(lane, _)| batch.is_sound(lane)) {
                fits[lane] = Some(batch.pairs(lane, Sample::default()));
            }
        }
    }
}
