//! The entry points, and the choice of route.

use ndarray::{Array1, Axis};

use super::adjusted::Adjusted;
use super::covariance::{Recourse, Whitened};
use super::joint::{Covariance, Joint};
use super::root::{Root, lifted_cholesky};
use super::{Bits, Options, Pairs, rules, wide};
use crate::linalg::{Shape, shaped_product, unit_scale};
use crate::moments::{Moments, Source, Transform};
use crate::stack::batch::{Origin, coarsest_of_sides};
use crate::stack::single;
use crate::{Result, invalid, memory, require, threads};

/// What a caller wants of the solver: [`Pairs`], or only their [`Bits`].
pub trait Answer: Sized + Send + 'static {
    fn from_pairs(pairs: Pairs) -> Self;

    /// The answer, if the total bits alone make it.
    fn from_bits(_bits: impl FnOnce() -> Option<f64>) -> Option<Self> {
        None
    }
}

impl Answer for Pairs {
    fn from_pairs(pairs: Pairs) -> Self {
        pairs
    }
}

impl Answer for Bits {
    fn from_pairs(pairs: Pairs) -> Self {
        Self(pairs.mutual_information())
    }

    fn from_bits(bits: impl FnOnce() -> Option<f64>) -> Option<Self> {
        bits().map(Self)
    }
}

/// The pairs of a joint covariance.
pub fn from_covariance<A: Answer>(given: &Covariance, options: &Options) -> Result<A> {
    if let Some(answer) = single::try_covariance(given, options) {
        return Ok(answer);
    }
    let mut joint = Joint::from_covariance(given)?;
    options.check(joint.split, joint.width() - joint.split)?;
    if options.reversible {
        joint.check_definite()?;
        joint = joint.pooled_with_reversal();
    }
    solve(joint, *options)
}

/// The pairs of rows known only by their moments, and by each column's machine epsilon. The first
/// `split` columns are x.
pub fn from_moments<A: Answer>(
    moments: &Moments,
    split: usize,
    precision: &[f64],
    options: &Options,
) -> Result<A> {
    let origin = Origin::Moments(coarsest_of_sides(precision, split));
    if let Some(answer) = single::try_moments(moments, split, origin, options) {
        return Ok(answer);
    }
    let (widths, options) = ([split, moments.width() - split], *options);
    options.check(widths[0], widths[1])?;
    let pooled = options.reversible.then(|| moments.clone().pooled_with_reversal());
    let standardised =
        || Joint::from_moments(pooled.as_ref().unwrap_or(moments), split, |j| precision[j]);
    let (joint, flops) = (standardised()?, solver_flops(moments.width()));
    if joint.columns.amplified_noise(1.0) < rules::eigenvalue_floor(f64::EPSILON, joint.width()) {
        return solve(joint, options);
    }
    // The rows were rounded more coarsely than their moments, so the rules for rows apply.
    let recourse = Some(Recourse { magnification: 1.0, can_confirm: false });
    if let Some(answer) = threads::abandonable(flops, move || try_solve(joint, options, recourse))?
    {
        return Ok(answer);
    }
    memory::check_square(moments.width(), 12)?;
    let joint = standardised()?;
    threads::abandonable(5.0 * flops, move || {
        let sample = joint.sample;
        Root::from_joint(joint)?.pairs(widths, sample, &options).map(A::from_pairs)
    })
}

pub(crate) fn solve<A: Answer>(joint: Joint, options: Options) -> Result<A> {
    threads::abandonable(solver_flops(joint.width()), move || try_solve(joint, options, None))?
        .ok_or_else(|| invalid!("the covariance could not be resolved"))
}

fn try_solve<A: Answer>(
    joint: Joint,
    options: Options,
    recourse: Option<Recourse>,
) -> Result<Option<A>> {
    Whitened::new(joint, options, recourse)?.map_or(Ok(None), |whitened| whitened.answer(None))
}

/// The work of solving one covariance.
pub(crate) fn solver_flops(width: usize) -> f64 {
    4.0 * (width as f64 + 4.0).powi(3)
}

/// The pairs of some rows. Reads them once, or twice where that is needed for the promised accuracy.
pub fn fit<A: Answer>(source: &impl Source, options: &Options) -> Result<A> {
    let &[p, q, ..] = source.widths() else { return Err(invalid!("a fit needs both x and y")) };
    let width: usize = source.widths().iter().sum();
    options.check(p, q)?;
    require!(
        !options.reversible || width == p + q,
        "a reversible fit takes no confounds; regress them out first"
    );
    if let Some(rows) = source.in_memory().filter(|rows| wide::suits(rows.len(), [p, q], options)) {
        return wide::fit(rows, [p, q], options).map(A::from_pairs);
    }
    memory::check_square(width, 7)?;
    let reading = FirstReading::new(source, options.reversible)?;
    if let Some(answer) = reading.answer(source, *options)? {
        return Ok(answer);
    }
    memory::check_square(width, 12)?;
    let joint = reading.joint(source)?;
    let (sample, options) = (joint.sample, *options);
    let root = reading.read_again(source, joint, options.reversible)?;
    let pairs = threads::abandonable(5.0 * solver_flops(width), move || {
        root.pairs([p, q], sample, &options)
    });
    pairs.map(A::from_pairs)
}

/// The moments of the rows, each column multiplied by `scale` if its squares needed that.
struct FirstReading {
    moments: Moments,
    scale: Option<Array1<f64>>,
}

impl FirstReading {
    fn new(source: &impl Source, reversible: bool) -> Result<Self> {
        let read = |scale: Option<Array1<f64>>| -> Result<Self> {
            let transform = Transform { scale, ..Transform::default() };
            let mut moments = source.moments(&transform)?;
            if reversible {
                moments = moments.pooled_with_reversal();
            }
            Ok(Self { moments, scale: transform.scale })
        };
        let plain = read(None)?;
        let Moments { origin, .. } = &plain.moments;
        let in_range = |j: usize| plain.moments.is_in_range(j);
        if plain.moments.is_finite() && (0..origin.len()).all(in_range) {
            return Ok(plain);
        }
        let mut sizes = source.magnitudes()?.to_vec();
        if plain.moments.is_finite() && (0..origin.len()).all(|j| in_range(j) || sizes[j] == 0.0) {
            return Ok(plain);
        }
        if reversible {
            let (x, y) = sizes.split_at_mut(origin.len() / 2);
            x.iter_mut().zip(y).for_each(|(x, y)| (*x, *y) = (x.max(*y), x.max(*y)));
        }
        let scaled = read(Some(sizes.into_iter().map(unit_scale).collect()))?;
        require!(
            scaled.moments.is_finite(),
            "the weights are so large that their sums overflow; rescale them"
        );
        Ok(scaled)
    }

    fn joint(&self, source: &impl Source) -> Result<Joint> {
        let precision = source.precision();
        let mut joint = Joint::from_moments(&self.moments, source.widths()[0], |j| precision[j])?;
        if let Some(scale) = &self.scale {
            joint.columns.mean /= scale;
            joint.columns.spread /= scale;
        }
        Ok(joint)
    }

    /// The answer, if these moments give it to the promised accuracy.
    fn answer<A: Answer>(&self, source: &impl Source, options: Options) -> Result<Option<A>> {
        let (split, kept) = (source.widths()[0], source.widths()[0] + source.widths()[1]);
        let as_given = self.scale.is_none() && kept == self.moments.width();
        if as_given {
            let origin = Origin::Rows(coarsest_of_sides(&source.precision().to_vec(), split));
            let tiny = single::try_moments(&self.moments, split, origin, &options);
            if tiny.is_some() {
                return Ok(tiny);
            }
        }
        let Some(Adjusted { joint, confounds, magnification }) =
            Adjusted::new(self.joint(source)?, kept)
        else {
            return Ok(None);
        };
        let rows = source.in_memory().filter(|_| as_given && !options.reversible);
        let (recourse, flops) =
            (Recourse { magnification, can_confirm: rows.is_some() }, solver_flops(kept));
        let whitened =
            threads::abandonable(flops, move || Whitened::new(joint, options, Some(recourse)))?;
        match whitened {
            Some(whitened) if rows.map_or(Ok(true), |rows| whitened.confirm(rows))? => {
                threads::abandonable(flops, move || whitened.answer(confounds))
            }
            _ => Ok(None),
        }
    }

    /// Sums the rows again, whitened by what the first reading found. Their moments are then well
    /// conditioned, and undoing the whitening on their Cholesky factor gives a root as good as QR's.
    fn read_again(self, source: &impl Source, joint: Joint, reversible: bool) -> Result<Root> {
        let Joint { correlation, columns, .. } = joint;
        let (width, flops) = (columns.spread.len(), solver_flops(columns.spread.len()));
        let lift = 4.0 * width as f64 * f64::EPSILON;
        let rough = threads::abandonable(flops, move || lifted_cholesky(&correlation, lift))?;
        let spread = Array1::from_shape_fn(width, |j| match self.moments.variance(j) {
            variance if columns.spread[j] > 0.0 => variance.sqrt(),
            // Whatever a constant column holds is then too small to disturb the rest.
            _ => self.moments.origin[j].abs().max(1.0),
        });
        let lower = rough.as_standard_layout().into_owned() * spread.insert_axis(Axis(1));
        let whitening = Some((self.moments.mean(), lower));
        let mut transform = Transform { swap_sides: false, scale: self.scale, whitening };
        let mut moments = source.moments(&transform)?;
        if reversible {
            transform.swap_sides = true;
            moments = moments.pooled_with(&source.moments(&transform)?);
        }
        require!(moments.is_finite(), "the rows changed while they were being read; fit a copy");
        threads::abandonable(flops, move || {
            let fine = lifted_cholesky(&moments.into_products(1.0), 0.0)?;
            let vectors = shaped_product((rough.view(), Shape::Lower), (fine.view(), Shape::Lower));
            Ok(Root::from_factor(vectors, columns))
        })
    }
}
