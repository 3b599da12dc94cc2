//! What there is to whiten: rows, their moments alone, or a user's covariance.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::{Array1, Axis};

use super::joint::{Covariance, Joint};
use super::options::Options;
use super::root::{Root, jittered_cholesky, rough_cholesky};
use crate::linalg::{Shape, shaped_product, unit_scale};
use crate::moments::{Moments, Preconditioner, Source};
use crate::rows::{Layout, Rows};
use crate::runtime::{memory, threads};
use crate::{Result, require};

/// It keeps what one route has found for the next, so it serves one set of options.
pub struct Input<'a> {
    pub layout: &'a Layout,
    pub given: Option<Covariance<'a>>,
    source: Option<&'a dyn Source>,
    first_pass: Option<FirstPass<'a>>,
    joint: Option<Arc<Joint>>,
}

/// The moments of the rows, each column multiplied by `scale` if its squares needed that.
struct FirstPass<'a> {
    moments: Cow<'a, Moments>,
    precision: Cow<'a, [f64]>,
    scale: Option<Array1<f64>>,
}

impl<'a> Input<'a> {
    fn empty(layout: &'a Layout) -> Self {
        Self { layout, given: None, source: None, first_pass: None, joint: None }
    }

    pub fn from_source(source: &'a dyn Source) -> Self {
        Self { source: Some(source), ..Self::empty(source.layout()) }
    }

    /// Rows that are gone, and whose columns had these machine epsilons.
    pub fn from_moments(moments: &'a Moments, precision: &'a [f64], layout: &'a Layout) -> Self {
        let pass =
            FirstPass { moments: Cow::Borrowed(moments), precision: precision.into(), scale: None };
        Self { first_pass: Some(pass), ..Self::empty(layout) }
    }

    /// Rows whose first pass has been made already.
    pub fn from_summed_rows(rows: &'a Rows, moments: &'a Moments, precision: &'a [f64]) -> Self {
        let usable = moments.is_finite() && (0..moments.width()).all(|j| moments.is_in_range(j));
        let summed = Self::from_moments(moments, precision, rows.layout());
        Self { source: Some(rows), first_pass: summed.first_pass.filter(|_| usable), ..summed }
    }

    pub fn from_covariance(given: Covariance<'a>, layout: &'a Layout) -> Self {
        Self { given: Some(given), ..Self::empty(layout) }
    }

    /// Whether the rows can be read, or read again.
    pub fn has_rows(&self) -> bool {
        self.source.is_some()
    }

    /// Whether the first pass over the rows has been made.
    pub(super) fn is_summed(&self) -> bool {
        self.first_pass.is_some()
    }

    pub fn rows_in_memory(&self) -> Option<&'a Rows<'a>> {
        self.source.and_then(Source::in_memory)
    }

    /// The moments of the rows as they were given, and each column's machine epsilon, if those have
    /// been found.
    pub fn known_moments(&self) -> Option<(&Moments, &[f64])> {
        let pass = self.first_pass.as_ref().filter(|pass| pass.scale.is_none())?;
        Some((&pass.moments, &pass.precision))
    }

    /// Makes the first pass over the rows, unless it has been made.
    pub fn sum(&mut self, options: &Options) -> Result<()> {
        if let (Some(source), None) = (self.source, &self.first_pass) {
            memory::check_square(self.layout.width(), 7)?;
            self.first_pass = Some(FirstPass::new(source, options.reversible)?);
        }
        Ok(())
    }

    /// The correlations of all the columns, from one pass.
    pub fn joint(&mut self, options: &Options) -> Result<Arc<Joint>> {
        self.sum(options)?;
        let joint = match (self.joint.take(), &self.first_pass, &self.given) {
            (Some(joint), ..) => joint,
            (None, Some(pass), _) => Arc::new(pass.joint(options)?),
            (None, None, given) => {
                let mut joint =
                    Joint::from_covariance(given.as_ref().expect("each input has one kind"))?;
                if options.reversible {
                    joint.check_definite()?;
                    joint = joint.pooled_with_reversal();
                }
                Arc::new(joint)
            }
        };
        Ok(self.joint.insert(joint).clone())
    }

    /// Sums the rows again, whitened by what the first pass found. Their moments are then well
    /// conditioned, and undoing the whitening on their Cholesky factor gives a root as good as QR's.
    pub(super) fn second_pass(&mut self, options: &Options) -> Result<Option<Root>> {
        let joint = self.joint(options)?;
        let (Some(source), Some(pass)) = (self.source, &self.first_pass) else { return Ok(None) };
        let (columns, flops) = (joint.columns.clone(), joint.width().pow(3) as f64);
        let rough = threads::abandonable(flops, move || rough_cholesky(&joint.correlation))?;
        let moments = pass.pooled(options.reversible);
        let std = Array1::from_shape_fn(columns.len(), |j| match moments.variance(j) {
            variance if columns.std[j] > 0.0 => variance.sqrt(),
            // Whatever a constant column holds is then too small to disturb the rest.
            _ => moments.origin[j].abs().max(1.0),
        });
        let lower = rough.as_standard_layout().into_owned() * std.insert_axis(Axis(1));
        let (scale, whitening) = (pass.scale.clone(), Some((moments.mean(), lower)));
        let mut preconditioner = Preconditioner { swap_sides: false, scale, whitening };
        let mut moments = source.moments(&preconditioner)?;
        if options.reversible {
            preconditioner.swap_sides = true;
            moments = moments.pooled_with(&source.moments(&preconditioner)?);
        }
        require!(moments.is_finite(), "the rows changed while they were being read; fit a copy");
        threads::abandonable(2.0 * flops, move || {
            let fine = jittered_cholesky(&moments.into_products(1.0), 0.0)?;
            let vectors = shaped_product((rough.view(), Shape::Lower), (fine.view(), Shape::Lower));
            Ok(Some(Root::from_factor(vectors, columns)))
        })
    }
}

impl FirstPass<'_> {
    fn new(source: &dyn Source, reversible: bool) -> Result<Self> {
        let read = |scale: Option<Array1<f64>>| -> Result<Self> {
            let preconditioner = Preconditioner { scale, ..Preconditioner::default() };
            let moments = Cow::Owned(source.moments(&preconditioner)?);
            Ok(Self { moments, precision: source.precision()?.into(), scale: preconditioner.scale })
        };
        let plain = read(None)?;
        let (width, pooled) = (plain.moments.width(), plain.pooled(reversible));
        let in_range: Vec<bool> = (0..width).map(|j| pooled.is_in_range(j)).collect();
        let finite = pooled.is_finite();
        if finite && !in_range.contains(&false) {
            return Ok(plain);
        }
        let mut sizes = source.magnitudes()?.to_vec();
        if finite && (0..width).all(|j| in_range[j] || sizes[j] == 0.0) {
            return Ok(plain);
        }
        if reversible {
            let (x, y) = sizes.split_at_mut(width / 2);
            x.iter_mut().zip(y).for_each(|(x, y)| (*x, *y) = (x.max(*y), x.max(*y)));
        }
        let scaled = read(Some(sizes.into_iter().map(unit_scale).collect()))?;
        require!(
            scaled.moments.is_finite(),
            "the weights are so large that their sums overflow; rescale them"
        );
        Ok(scaled)
    }

    fn pooled(&self, reversible: bool) -> Cow<'_, Moments> {
        match reversible {
            true => Cow::Owned(Moments::clone(&self.moments).pooled_with_reversal()),
            false => Cow::Borrowed(&self.moments),
        }
    }

    fn joint(&self, options: &Options) -> Result<Joint> {
        let sample = self.moments.sample(options.relative_weights)?;
        let mut joint =
            Joint::from_moments(&self.pooled(options.reversible), &self.precision, sample);
        if let Some(scale) = &self.scale {
            joint.columns.mean /= scale;
            joint.columns.std /= scale;
        }
        Ok(joint)
    }
}
