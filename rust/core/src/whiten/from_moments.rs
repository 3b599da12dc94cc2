//! The quick routes, which whiten each view's block of the correlation matrix.

use std::sync::Arc;

use ndarray::{Array2, s};

use super::confounds::partial_correlation;
use super::input::Input;
use super::options::{Options, Route};
use super::views::{Map, WhitenedView, WhitenedViews};
use super::whitening::{Problem, Whitening};
use super::{redundancy, rules};
use crate::linalg::Shape;
use crate::runtime::error::Obstacle;
use crate::runtime::shortcut::Shortcut;
use crate::runtime::threads;
use crate::{Error, Result};

/// A whitening, and any combinations that it leaves out for the rows to confirm as constant.
type Whitened = (Whitening, Option<Array2<f64>>);

pub(super) fn by_cholesky(input: &mut Input, options: &Options) -> Result<WhitenedViews> {
    input.sum(options)?;
    let as_given = input.known_moments().is_some() && input.layout.confounds().is_none();
    let can_confirm = as_given && input.rows_in_memory().is_some() && !options.reversible;
    let can_confirm =
        can_confirm && options.epsilon.is_none() && Shortcut::RedundantColumns.is_on();
    whiten(input, options, move |problem| match problem.by_cholesky() {
        _ if problem.options.pca.is_some() => Err(Error::Unresolved(Obstacle::NearlyDependent)),
        Ok(whitening) if whitening.condition <= rules::ONE_PASS_CONDITION => Ok((whitening, None)),
        _ if can_confirm && problem.options.shrinkage == 0.0 => {
            let found = redundancy::whiten(problem.correlation, problem.columns);
            let (whitening, candidates) =
                found.ok_or(Error::Unresolved(Obstacle::NearlyDependent))?;
            Ok((whitening, Some(candidates)))
        }
        outcome => Ok((outcome?, None)),
    })
}

pub(super) fn by_eigenvalues(input: &mut Input, options: &Options) -> Result<WhitenedViews> {
    let forced = options.route == Some(Route::Eigenvalues);
    whiten(input, options, move |problem| {
        let may_factorise = !forced && problem.options.pca.is_none();
        let factorised = may_factorise.then(|| problem.by_cholesky().ok()).flatten();
        Ok((factorised.map_or_else(|| problem.by_eigenvalues(), Ok)?, None))
    })
}

fn whiten(
    input: &mut Input,
    options: &Options,
    method: impl Fn(Problem) -> Result<Whitened> + Send + Sync + 'static,
) -> Result<WhitenedViews> {
    let (mut joint, mut confounds, mut growth) = (input.joint(options)?, None, 1.0);
    let (layout, has_rows, options) = (input.layout.clone(), input.has_rows(), options.clone());
    let flops = (joint.width() as f64).powi(3);
    let (whitened, candidates) = threads::abandonable(4.0 * flops, move || {
        if let Some(range) = layout.confounds() {
            let (partial, removed, magnified) = partial_correlation(&joint, range.start)?;
            (joint, confounds, growth) = (Arc::new(partial), Some(removed), magnified);
        }
        let resolution = joint.resolution();
        let count = if options.reversible { 1 } else { layout.view_count() };
        let work: Vec<f64> =
            layout.view_widths().take(count).map(|p| 4.0 * (p as f64).powi(3)).collect();
        let found = threads::side_by_side(0..count, &work, |view| {
            let (range, columns) = (layout.view(view), joint.columns.part(layout.view(view)));
            let (whitening, candidates) = method(Problem {
                correlation: joint.correlation.slice(s![range.clone(), range.clone()]),
                columns: &columns,
                options: options.view(view),
                epsilon: options.epsilon,
                resolution,
                has_rows,
            })?;
            if whitening.ridge == 0.0 && !columns.are_clear(whitening.condition) {
                return Err(Error::Unresolved(Obstacle::NearRounding));
            }
            // Whole Cholesky factors and every r below 1 prove a given matrix valid.
            let proves_valid = whitening.shape == Shape::Lower && whitening.ridge == 0.0;
            let view = WhitenedView::explicit(range, columns, options.view(view), whitening, None);
            Ok((view, (candidates, proves_valid)))
        })?;
        let (mut views, notes): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        if options.reversible {
            views.push(WhitenedView { range: layout.view(1), ..views[0].clone() });
        }
        let condition = growth * views.iter().map(WhitenedView::condition).sum::<f64>();
        if has_rows && condition > rules::ONE_PASS_CONDITION {
            return Err(Error::Unresolved(Obstacle::NearlyDependent));
        }
        if notes.iter().any(|(_, proves_valid)| !proves_valid) {
            joint.check_definite()?;
        }
        let whitened = WhitenedViews {
            views,
            sample: joint.sample,
            confounds,
            resolution,
            one_pass_condition: has_rows.then_some(condition),
            confound_vectors: None,
            joint: Some(joint),
        };
        Ok((whitened, notes))
    })?;
    for (view, (candidates, _)) in whitened.views.iter().zip(candidates) {
        if let (Some(candidates), Some(rows), Map::Explicit(whitening)) =
            (candidates, input.rows_in_memory(), &view.map)
        {
            let weight = input.known_moments().map_or(1.0, |(moments, _)| moments.weight);
            let left_out = (whitening, &candidates);
            // Beside a huge row, all the other directions would pass for constant.
            let mut columns = view.columns.clone();
            columns.allow_for_outliers(rows, view.range.clone());
            if columns.typical_share() < 1.0
                || !redundancy::confirm(rows, view.range.start, &columns, left_out, weight)?
            {
                return Err(Error::Unresolved(Obstacle::NearlyDependent));
            }
        }
    }
    Ok(whitened)
}
