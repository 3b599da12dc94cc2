//! Which directions of a view are kept. No other code decides that where it is in question.
//!
//! A direction is in doubt if it is within the rounding error of the values given, or looks like
//! rounding error left by an earlier step. It then goes unless the other views bear it out. Of the
//! rest, `epsilon` or `pca` may cut some off.

use ndarray::{Array2, ArrayRef2, ArrayView2, s};

use super::options::{Cut, ViewOptions};
use super::root::{Basis, Root};
use super::rules::{self, Resolution};
use crate::linalg::{Svd, product, reciprocal, select_rows, squared_norm, subtract_product, svd};
use crate::moments::Sample;
use crate::runtime::shortcut::Shortcut;
use crate::{Result, require};

/// What the rules need to know beside a view's own root.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub sample: Sample,
    pub resolution: Resolution,
    pub epsilon: Option<f64>,
}

/// What a doubted direction is held against: vectors of the other views.
pub(super) struct Witnesses {
    pub undoubted: Array2<f64>,
    /// Where rows are lagged, the doubted ones, which may be the same rounding error at another time.
    pub echoes: Option<Array2<f64>>,
    /// Above 1 where both sides are filtered series.
    pub rows_per_sample: f64,
}

/// A view whose rank may still depend on the other views.
pub(super) struct Draft {
    root: Root,
    basis: Basis,
    options: ViewOptions,
    /// The first direction and the size of each group in doubt. The groups run to the basis's end.
    doubts: Vec<(usize, f64)>,
    /// How many directions come before those within the rounding error of the values given.
    above_rounding: usize,
}

impl Draft {
    pub fn new(root: Root, options: ViewOptions, context: &Context) -> Result<Self> {
        if options.ridge() > 0.0 {
            // The ridge keeps rounding error from being magnified, so no direction need go.
            let basis = root.ridge_basis(options.ridge(), |v| options.count(v, context.epsilon))?;
            return Ok(Self::undoubted(root, basis, options));
        }
        let basis = above_rounding(&root, context)?;
        let mut draft = Self::undoubted(root, basis, options);
        // Without a count of the rows, nothing can be said about chance.
        if let Some(rows) = context.sample.rows {
            if context.epsilon.is_none() && options.pca.is_none() {
                draft.check_not_swamped()?;
            }
            if context.epsilon != Some(0.0) {
                draft.find_doubts(rows)?;
            }
            draft.add_coarse_directions(context)?;
        }
        Ok(draft)
    }

    fn undoubted(root: Root, basis: Basis, options: ViewOptions) -> Self {
        Self { above_rounding: basis.vectors.nrows(), root, basis, options, doubts: Vec::new() }
    }

    /// An artefact's rounding error can be as large as all the other rows' signal, and then no rule
    /// tells a redundant direction from a real one.
    fn check_not_swamped(&self) -> Result<()> {
        let columns = &self.root.columns;
        let typical = columns.typical.fold(1.0, |least: f64, &own| least.min(own));
        let rounding = columns.rounding.fold(0.0, |most: f64, &own| most.max(own));
        require!(
            !rules::is_swamped(typical, rounding) || self.above_rounding == columns.varying_count(),
            "a few huge rows make the standard deviations {:.0e} times a typical value, so that \
             their rounding error hides the other rows' directions; leave those rows out, as \
             missing=\"drop\" does once a fill value is NaN",
            typical.recip()
        );
        Ok(())
    }

    /// The vectors that can bear out another view's: the undoubted, and whole coarse columns, whose
    /// rounding two views would not share. An earlier step leaves few directions; if it seems to have
    /// left most, an outlier has more likely dwarfed them, so they count too.
    pub fn witnesses(&self) -> Array2<f64> {
        let undoubted = self.directions(false)[1].nrows();
        let undoubted =
            if self.above_rounding > 2 * undoubted { self.above_rounding } else { undoubted };
        let maps = self.basis.whitening.map.outer_iter().enumerate();
        let large = maps.filter(|(i, map)| {
            *i < undoubted || rules::COARSEST_ROUNDING * map.dot(map).sqrt() < 1.0
        });
        select_rows(&self.basis.vectors, &Vec::from_iter(large.map(|(i, _)| i)))
    }

    /// Adds, in doubt, the directions within the columns' rounding error that may yet hold signal.
    fn add_coarse_directions(&mut self, context: &Context) -> Result<()> {
        let (columns, first) = (&self.root.columns, self.above_rounding);
        let width = columns.varying_count();
        let edge = rules::noise_edge(width, &context.sample);
        let unresolved = 2.0 * edge * context.resolution.eigenvalue_floor(width as f64).sqrt();
        let least = rules::LEAST_COARSE_STD.max(unresolved);
        if first == width || columns.rounding.iter().all(|error| edge * error <= least) {
            return Ok(());
        }
        let Some((basis, sizes)) = self.root.extended(&self.basis, least)? else { return Ok(()) };
        let starts =
            (0..sizes.len()).filter(|&i| i == 0 || sizes[i - 1] >= rules::CLEAR_GAP * sizes[i]);
        self.doubts.extend(starts.map(|i| (first + i, sizes[i])));
        self.basis = basis;
        Ok(())
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }

    /// The map and the vectors of the directions that are in doubt, or of those that are not.
    pub fn directions(&self, doubted: bool) -> [ArrayView2<'_, f64>; 2] {
        let rank = self.basis.vectors.nrows();
        let first = self.doubts.first().map_or(rank, |&(first, _)| first);
        let range = if doubted { first..rank } else { 0..first };
        [&self.basis.whitening.map, &self.basis.vectors]
            .map(|rows| rows.slice(s![range.clone(), ..]))
    }

    fn find_doubts(&mut self, rows: u64) -> Result<()> {
        let (columns, whitening) = (&self.root.columns, &self.basis.whitening);
        let possible = &columns.possible_rounding;
        if squared_norm(&(&whitening.map * possible)) * (columns.len() as f64) < 1.0 {
            return Ok(());
        }
        let (mut variances, units) = (Vec::new(), possible.mapv(reciprocal));
        let sorted = self.root.leading_components(&whitening.mixing.t(), &units, |found| {
            variances = found.to_vec();
            found.len()
        })?;
        let coarsest = columns.precision.fold(0.0, |most: f64, &own| most.max(own));
        let share = rules::suspected_share(coarsest, rows);
        let mut sorted_gaps: Vec<f64> = Vec::new();
        for (i, map) in sorted.whitening.map.outer_iter().enumerate() {
            let gap = if i == 0 { f64::INFINITY } else { (variances[i - 1] / variances[i]).sqrt() };
            // In standard deviations of this direction, as the map's weights are.
            let size = (variances[i..].iter().sum::<f64>() / variances[i]).sqrt();
            let [known, earlier] = [&columns.rounding, possible].map(|error| map.abs().dot(error));
            let errors = [known, known.max(share * earlier)];
            let usual_gap = sorted_gaps.get(i.saturating_sub(2) / 2).copied().unwrap_or(1.0);
            if rules::is_in_doubt(size, errors, gap, usual_gap) {
                self.doubts.push((i, map.dot(&map).sqrt().recip()));
            }
            if i > 0 {
                sorted_gaps.insert(sorted_gaps.partition_point(|&other| other < gap), gap);
            }
        }
        if self.has_doubts() {
            self.basis = sorted;
        }
        Ok(())
    }

    /// The final basis, and how many more directions it would have with `epsilon` at 0. Only doubts
    /// need `others`.
    pub fn settle(
        self,
        others: Option<&Witnesses>,
        context: &Context,
    ) -> Result<(Root, Basis, usize)> {
        let [_, undoubted] = self.directions(false);
        let mut kept: Vec<usize> = (0..undoubted.nrows()).collect();
        let ends = self.doubts.iter().skip(1).map(|&(first, _)| first);
        for (&(first, size), end) in
            self.doubts.iter().zip(ends.chain([self.basis.vectors.nrows()]))
        {
            let group = self.basis.vectors.slice(s![first..end, ..]);
            if let Some(others) = others
                && is_borne_out(&group, size, &undoubted, others, &context.sample)?
            {
                kept.extend(first..end);
            }
        }
        let wanted = match self.options.pca {
            Some(Cut::Count(count)) => count,
            Some(Cut::Share(share)) if share < 1.0 => 0,
            _ if context.epsilon.is_some() => 0,
            _ => usize::MAX,
        };
        let coarse = kept.iter().filter(|&&i| i >= self.above_rounding).count();
        let doubted = (self.above_rounding + coarse).min(wanted).saturating_sub(kept.len());
        let basis = if self.has_doubts() { self.basis.select(&kept) } else { self.basis };
        let columns = &self.root.columns;
        let units = match (self.options.pca, context.epsilon) {
            (Some(cut), _) if !cut.keeps_all(kept.len()) => columns.relative_std(),
            (None, Some(epsilon)) if epsilon > 0.0 && self.options.ridge() == 0.0 => {
                columns.indicator()
            }
            _ => return Ok((self.root, basis, doubted)),
        };
        let cut =
            self.root.leading_components(&basis.whitening.mixing.t(), &units, |variances| {
                let resolved =
                    variances.partition_point(|&v| v > rules::RESOLVED_COMPONENT * variances[0]);
                self.options.count(variances, context.epsilon).min(resolved)
            })?;
        Ok((self.root, cut, doubted))
    }
}

/// The directions that are larger than the rounding error of the columns that they use.
fn above_rounding(root: &Root, context: &Context) -> Result<Basis> {
    let width = root.columns.varying_count();
    let least = context.resolution.eigenvalue_floor(width as f64).sqrt();
    let errors =
        root.columns.rounding.mapv(|error| if error > 0.0 { error.max(least) } else { 0.0 });
    let edge = rules::noise_edge(width, &context.sample).powi(2);
    let is_clear = |basis: &Basis| edge * squared_norm(&(&basis.whitening.map * &errors)) < 1.0;
    let whole = Shortcut::RepeatedCholesky.is_on().then(|| root.whole_basis()).flatten();
    // In units of each column's rounding error, noise has the same size in every direction.
    let count = |variances: &[f64]| variances.partition_point(|&variance| variance > edge);
    whole
        .filter(is_clear)
        .map_or_else(|| root.leading_components(&root.vectors, &errors.mapv(reciprocal), count), Ok)
}

/// Whether the partial correlation of `group` with `others`, given `own`, is far beyond chance.
/// Rounding error is independent of all else, but once filtered it correlates with itself at a lag,
/// and with the rest by more than independent rows allow. With lags, only what exceeds both counts.
fn is_borne_out(
    group: &ArrayRef2<f64>,
    size: f64,
    own: &ArrayRef2<f64>,
    Witnesses { undoubted: others, echoes, rows_per_sample }: &Witnesses,
    sample: &Sample,
) -> Result<bool> {
    let rows = sample.effective_rows().unwrap_or(0.0) - 1.0 - own.nrows() as f64;
    let mut residuals = others.clone();
    subtract_product(&mut residuals, &product(others, &own.t()), own);
    // At most half the spare rows are spent, so that a wide view does not explain everything.
    let affordable = (0.5 * (rows - group.nrows() as f64)) as usize;
    if affordable == 0 || others.is_empty() {
        return Ok(false);
    }
    let Svd { values, right, .. } = svd(&residuals, affordable)?;
    // What was computed from these very columns holds their rounding error, and no more than that.
    let least = (rules::WIDE_GAP * size).min(rules::COARSEST_ROUNDING);
    let count = values.iter().take_while(|&&v| v > least).count();
    let log_lambda = |vectors: ArrayView2<f64>| -> Result<f64> {
        let correlations = svd(&product(group, &vectors.t()), usize::MAX)?.values;
        Ok(correlations.iter().map(|r| (1.0 - r * r).max(1e-16).ln()).sum())
    };
    let echo = echoes.as_ref().map(|echoes| log_lambda(echoes.view())).transpose()?;
    let floor = echo.map_or(0.0, |echo| echo.min((-rules::SERIAL_CHANCE.powi(2)).ln_1p()));
    let found = log_lambda(right.slice(s![..count, ..]))?;
    let spare = (rows - 0.5 * (group.nrows() + count + 1) as f64).max(0.0);
    let samples = (spare / rows_per_sample).max(spare.min(rules::FEWEST_SAMPLES));
    let statistic = (spare * (floor - found)).min(samples * -found);
    Ok(count > 0 && rules::is_beyond_chance(statistic, (group.nrows() * count) as f64))
}

impl Root {
    /// Rows, as few as the rank, whose columns' dot products are the correlations.
    pub fn of_full_rank(&self, resolution: Resolution) -> Result<Array2<f64>> {
        let context = Context { sample: Sample::default(), resolution, epsilon: None };
        Ok(above_rounding(self, &context)?.whitening.mixing)
    }
}
