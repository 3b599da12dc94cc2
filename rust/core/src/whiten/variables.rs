//! The views' variables as vectors, free of the confounds but not yet whitened.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::columns::Columns;
use super::confounds::{Confounds, Regressors};
use super::input::Input;
use super::options::Options;
use super::rank::Context;
use super::root::Root;
use super::rules::Resolution;
use super::views::WhitenedViews;
use super::wide::{BLOCK_COLUMNS, Reader};
use crate::Result;
use crate::linalg::joined;
use crate::moments::Sample;
use crate::rows::{Layout, Rows};
use crate::runtime::{chunks, memory, threads};

pub struct Variables {
    pub(super) root: Root,
    pub layout: Layout,
    pub confounds: Option<Confounds>,
    pub sample: Sample,
    pub resolution: Resolution,
    /// As in [`WhitenedViews`].
    pub one_pass_condition: Option<f64>,
}

impl Variables {
    /// From views that were whitened on a route from moments.
    pub(super) fn from_one_pass(whitened: WhitenedViews) -> Result<Self> {
        let WhitenedViews { views, sample, confounds, one_pass_condition, joint, .. } = whitened;
        let joint = joint.expect("the routes from moments keep them");
        let layout = Layout::new(views.iter().map(|view| view.range.len()), None);
        let flops = (joint.width() as f64).powi(3);
        let (Root { vectors, columns }, resolution) =
            threads::abandonable(flops, move || Root::from_joint(&joint))?;
        let root = Root { vectors: vectors.as_standard_layout().into_owned(), columns };
        Ok(Self { root, layout, confounds, sample, resolution, one_pass_condition })
    }

    /// From a second pass over the rows, if they are at hand.
    pub(super) fn by_square_root(input: &mut Input, options: &Options) -> Result<Self> {
        memory::check_square(input.layout.width(), 12)?;
        let (joint, mut root) = (input.joint(options)?, input.second_pass(options)?);
        let (layout, epsilon) = (input.layout.clone(), options.epsilon);
        if let (Some(Root { columns, .. }), Some(rows)) = (&mut root, input.rows_in_memory()) {
            let views = (0..layout.view_count()).map(|view| layout.view(view));
            let allowing = |range: Range<usize>| {
                let mut part = columns.part(range.clone());
                part.allow_for_outliers(rows, range);
                part
            };
            let parts = views.chain(layout.confounds()).map(allowing);
            *columns = Columns::joined(&Vec::from_iter(parts));
        }
        threads::abandonable(10.0 * (layout.width() as f64).powi(3), move || {
            let (all, resolution) = match root {
                Some(root) => (root, Resolution::OF_ROWS),
                None => Root::from_joint(&joint)?,
            };
            let (mut root, mut confounds) = (all.part(0..layout.views_width()), None);
            let mut sample = joint.sample;
            if let Some(range) = layout.confounds() {
                let (context, others) = (Context { sample, resolution, epsilon }, &root.vectors);
                let regressors =
                    Regressors::from_root(all.part(range), || Ok(others.clone()), &context)?;
                sample.confound_rank = regressors.rank();
                confounds = Some(regressors.with_coefficients(regressors.remove_from(&mut root))?);
            }
            Ok(Self { root, layout, confounds, sample, resolution, one_pass_condition: None })
        })
    }

    /// As vectors over the rows, which makes a copy of them.
    pub(super) fn by_columns(rows: &Rows, options: &Options) -> Result<Self> {
        let (layout, reader) = (rows.layout().clone(), Reader::new(rows, options)?);
        let (width, len) = (layout.views_width(), reader.len());
        memory::check_room(2.0 * width as f64 * len as f64, "a copy of the rows")?;
        let mut vectors = Array2::zeros((width, len));
        let mut found = vec![None; width.div_ceil(BLOCK_COLUMNS)];
        let outputs = vectors.axis_chunks_iter_mut(Axis(0), BLOCK_COLUMNS).zip(&mut found);
        let blocks = chunks(0..width, BLOCK_COLUMNS).zip(outputs);
        threads::for_each(
            blocks,
            100.0 * (width * len) as f64,
            |(range, (mut vectors, found))| {
                let (root, coefficients) = reader.read(rows, range)?;
                vectors.assign(&root.vectors);
                *found = Some((root.columns, coefficients));
                Ok(())
            },
        )?;
        let (columns, coefficients): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        Ok(Self {
            root: Root { vectors, columns: Columns::joined(&columns) },
            layout,
            confounds: reader.confounds(&Vec::from_iter(coefficients.into_iter().flatten()))?,
            sample: reader.sample,
            resolution: Resolution::OF_ROWS,
            one_pass_condition: None,
        })
    }

    /// One row per standardised variable, and zeros for a constant one. Their dot products are the
    /// correlations.
    pub fn vectors(&self, view: usize) -> ArrayView2<'_, f64> {
        self.root.vectors.slice_axis(Axis(0), self.layout.view(view).into())
    }

    pub fn columns(&self, view: usize) -> Columns {
        self.root.columns.part(self.layout.view(view))
    }

    /// One view whose covariance is the mean of these views', which must all have one width.
    pub fn pooled(views: &[(&Self, usize)]) -> Self {
        let parts: Vec<Columns> = views.iter().map(|(all, view)| all.columns(*view)).collect();
        let columns = Columns::pooled(&parts);
        let per_unit = columns.inverse_std() / (views.len() as f64).sqrt();
        let scaled = |((all, view), own): (&(&Self, usize), &Columns)| {
            &all.vectors(*view) * &(&own.std * &per_unit).insert_axis(Axis(1))
        };
        let blocks: Vec<_> = views.iter().zip(&parts).map(scaled).collect();
        let vectors = joined(Axis(1), &blocks);
        let floor = |all: &&Self| all.resolution.eigenvalue_floor(1.0);
        let coarsest =
            views.iter().map(|(all, _)| *all).max_by(|a, b| floor(a).total_cmp(&floor(b)));
        Self {
            layout: Layout::new([columns.len()], None),
            root: Root { vectors, columns },
            confounds: None,
            one_pass_condition: None,
            ..*coarsest.expect("there are views")
        }
    }
}
