//! The careful routes, in which each view's directions are vectors in one common space.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis, concatenate};

use super::confounds::Confounds;
use super::input::Input;
use super::options::Options;
use super::rank::{Context, Draft, Witnesses};
use super::root::Root;
use super::rules::Resolution;
use super::serial::Steps;
use super::variables::Variables;
use super::views::{WhitenedView, WhitenedViews};
use super::wide::{Dual, Reader};
use crate::Result;
use crate::linalg::product;
use crate::rows::{Layout, Rows};
use crate::runtime::{memory, threads};

/// A view that is either finished, or at the stage `T` of having its rank decided.
enum Stage<T> {
    Open(T),
    Done(Box<WhitenedView>),
}

/// In a reversible fit, how the second view's vectors follow from the first's.
enum Reversal {
    /// The first view's map applies to this root.
    Root(Array2<f64>),
    /// The vectors run over the rows and then over their time reversals.
    Halves,
}

impl Reversal {
    fn apply(&self, map: Option<ArrayView2<f64>>, vectors: ArrayView2<f64>) -> Array2<f64> {
        if let (Self::Root(root), Some(map)) = (self, map) {
            return product(&map, root);
        }
        let (first, second) = vectors.split_at(Axis(1), vectors.ncols() / 2);
        concatenate![Axis(1), second, first]
    }
}

pub(super) fn by_square_root(input: &mut Input, options: &Options) -> Result<WhitenedViews> {
    let variables = Variables::by_square_root(input, options)?;
    let layout = &variables.layout;
    let steps = (0..layout.view_count()).map(|view| match input.rows_in_memory() {
        Some(rows) => Steps::of(rows, layout.view(view), &variables.columns(view)),
        None => Steps::default(),
    });
    let steps = steps.collect();
    in_order(variables, steps, options)
}

/// Whitens variables that have been read already.
pub fn by_variables(variables: Variables, options: &Options) -> Result<WhitenedViews> {
    in_order(variables, Vec::new(), options)
}

/// `steps` has an entry for each view, or none if the order of the rows is unknown.
fn in_order(variables: Variables, steps: Vec<Steps>, options: &Options) -> Result<WhitenedViews> {
    let (Variables { root, layout, confounds, sample, resolution, .. }, options) =
        (variables, options.clone());
    let (width, len) = root.vectors.dim();
    threads::abandonable(20.0 * (width * len) as f64 * width.min(len) as f64, move || {
        let part = |view: usize| Stage::Open(root.part(layout.view(view)));
        let count = if options.reversible { 1 } else { layout.view_count() };
        let pending = (0..count).map(part).collect();
        let reversal =
            options.reversible.then(|| Reversal::Root(root.part(layout.view(1)).vectors));
        drop(root);
        let context = Context { sample, resolution, epsilon: options.epsilon };
        settle(pending, reversal, confounds, &steps, &layout, &options, context)
    })
}

pub(super) fn by_columns(rows: &Rows, options: &Options) -> Result<WhitenedViews> {
    let (layout, reader) = (rows.layout().clone(), Arc::new(Reader::new(rows, options)?));
    let n = reader.len();
    let widest = layout.view_widths().max().unwrap_or(0);
    memory::check_square(n.min(widest), 10)?;
    let per_column = 6 * options.k.unwrap_or(n).min(n).min(widest)
        + 4 * layout.confounds().map_or(0, |c| c.len());
    memory::check_room(per_column as f64 * layout.width() as f64, "the maps")?;
    let (mut pending, mut coefficients, mut flops) = (Vec::new(), Vec::new(), 0.0);
    let mut resolution = Resolution::OF_ROWS;
    for view in 0..if options.reversible { 1 } else { layout.view_count() } {
        let (range, width) = (layout.view(view), layout.view(view).len() as f64);
        let is_wide = range.len() > n;
        let dual = is_wide
            .then(|| Dual::new(&reader, rows, range.clone(), options.view(view), options.epsilon));
        if let Some((dual, columns, removed)) = dual.transpose()?.flatten() {
            pending.push(Stage::Done(Box::new(WhitenedView::dual(
                dual,
                columns,
                options.view(view),
            ))));
            coefficients.extend(removed);
            resolution = Resolution::OF_GRAM;
        } else {
            memory::check_room(6.0 * n as f64 * width, "a copy of the rows")?;
            let (mut root, removed) = reader.read(rows, range.clone())?;
            root.columns.allow_for_outliers(rows, range);
            pending.push(Stage::Open(root));
            coefficients.extend(removed);
            flops += 20.0 * n as f64 * width * width.min(n as f64);
        }
    }
    let steps = pending.iter().enumerate().map(|(view, stage)| match stage {
        Stage::Open(root) => Steps::of(rows, layout.view(view), &root.columns),
        Stage::Done(done) => Steps::of(rows, layout.view(view), &done.columns),
    });
    let any_open = pending.iter().any(|stage| matches!(stage, Stage::Open(_)));
    let steps = if any_open { steps.collect() } else { Vec::new() };
    let confounds = reader.confounds(&coefficients)?;
    let confound_vectors = reader.regressors.as_ref().map(|regressors| regressors.vectors.clone());
    let context = Context {
        sample: reader.sample,
        resolution: Resolution::OF_ROWS,
        epsilon: options.epsilon,
    };
    let (reversal, options) = (options.reversible.then_some(Reversal::Halves), options.clone());
    let settled = threads::abandonable(flops, move || {
        settle(pending, reversal, confounds, &steps, &layout, &options, context)
    })?;
    Ok(WhitenedViews { resolution, confound_vectors, ..settled })
}

/// Decides the rank of each view that is still a root.
fn settle(
    pending: Vec<Stage<Root>>,
    reversal: Option<Reversal>,
    confounds: Option<Confounds>,
    steps: &[Steps],
    layout: &Layout,
    options: &Options,
    context: Context,
) -> Result<WhitenedViews> {
    let work = |stage: &Stage<Root>| match stage {
        Stage::Open(root) => 20.0 * (root.vectors.len() * root.columns.len()) as f64,
        Stage::Done(_) => 0.0,
    };
    let work: Vec<f64> = pending.iter().map(work).collect();
    let drafts =
        threads::side_by_side(
            pending.into_iter().enumerate(),
            &work,
            |(view, stage)| match stage {
                Stage::Open(root) => {
                    Draft::new(root, options.view(view), &context).map(Stage::Open)
                }
                Stage::Done(done) => Ok(Stage::Done(done)),
            },
        )?;
    let directions = |view: usize, doubted: bool| match &drafts[view] {
        Stage::Open(draft) if doubted => Some(draft.directions(true)[1].to_owned()),
        Stage::Open(draft) => Some(draft.witnesses()),
        Stage::Done(done) => done.vectors.as_ref().filter(|_| !doubted).cloned(),
    };
    let is_lagged = layout.reach() != [0; 2];
    let others = |view: usize| {
        let Stage::Open(draft) = &drafts[view] else { return None };
        let vectors = |doubted: bool| match &reversal {
            Some(reversal) => {
                let [map, vectors] = draft.directions(doubted);
                Some(reversal.apply(Some(map), vectors))
            }
            None => {
                let others = (0..drafts.len()).filter(|&other| other != view);
                let others = Vec::from_iter(others.filter_map(|other| directions(other, doubted)));
                concatenate(Axis(0), &Vec::from_iter(others.iter().map(|rows| rows.view()))).ok()
            }
        };
        let undoubted = draft.has_doubts().then(|| vectors(false))??;
        let others = (0..steps.len()).filter(|&other| other != view);
        let rows_per_sample =
            others.map(|other| steps[view].rows_per_sample(&steps[other])).fold(1.0, f64::max);
        let echoes = is_lagged.then(|| vectors(true)).flatten();
        Some(Witnesses { undoubted, echoes, rows_per_sample })
    };
    let others: Vec<_> = (0..drafts.len()).map(others).collect();
    let jobs = drafts.into_iter().zip(others).enumerate();
    let mut views = threads::side_by_side(jobs, &work, |(view, (stage, others))| match stage {
        Stage::Open(draft) => {
            let (Root { columns, vectors }, basis, doubted) =
                draft.settle(others.as_ref(), &context)?;
            let variables = options.cuts(view).then_some(vectors);
            let (range, vectors) = (layout.view(view), Some(basis.vectors));
            let view = WhitenedView::explicit(
                range,
                columns,
                options.view(view),
                basis.whitening,
                vectors,
            );
            Ok(WhitenedView { doubted, variables, ..view })
        }
        Stage::Done(done) => Ok(*done),
    })?;
    if let (Some(reversal), Some(vectors)) = (reversal, &views[0].vectors) {
        let vectors = Some(reversal.apply(views[0].explicit_map(), vectors.view()));
        views.push(WhitenedView { range: layout.view(1), vectors, ..views[0].clone() });
    }
    let Context { sample, resolution, .. } = context;
    Ok(WhitenedViews {
        views,
        sample,
        confounds,
        resolution,
        one_pass_condition: None,
        confound_vectors: None,
        joint: None,
    })
}
