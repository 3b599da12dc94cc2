//! One map for all the views: correlated components analysis (Parra, Haufe and Dmochowski).
//!
//! It needs each view's own covariance and that of their sum, and never those between two views.

use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, concatenate, s};

use super::scores::{Components, Factor, check_views, has_rows_for_bits, mean_correlation};
use crate::linalg::{
    Shape, gram, joined, leading_eigen, mirror_lower, multiply_into, product, reciprocal,
    row_products, select_rows,
};
use crate::moments::Sample;
use crate::rows::Rows;
use crate::runtime::{chunks, memory, threads};
use crate::solve::Pairs;
use crate::solve::finish::{Exactness, oriented, signs_of, standardise_scores};
use crate::whiten::rules::{self, Resolution};
use crate::whiten::{
    Choice, Columns, Combinations, Confounds, Input, Options, Residuals, Variables, by_variables,
};
use crate::{Result, require};

/// One pass sums the scores' covariances for as many components as have this many entries.
const ENTRIES_PER_PASS: usize = 1 << 18;

/// The components whose scores, all through one map, agree best between the views.
pub fn shared_map(input: &mut Input, options: &Options) -> Result<Components> {
    check(input, options)?;
    let own = Options { views: vec![options.view(0)], ..options.clone() };
    let subjects = Subjects::read(input, options, &own)?;
    let (views, sample, shrinkage) =
        (subjects.columns.len(), subjects.sample, own.view(0).shrinkage);
    let whitened = by_variables(Variables::pooled(&subjects.views()), &own)?;
    let pooled = &whitened.views[0];
    check_rows(&sample, views, pooled.rank, options)?;

    let per_unit = pooled.columns.inverse_std();
    let whitening = pooled.combine(&Array2::eye(pooled.dimension()), None)?.map;
    let within = gram(pooled.vectors.as_ref().expect("whitened from a root"));
    let total = subjects.covariance_of_sum(&per_unit, &whitening)?;
    let between = (total / views as f64 - within) * ((1.0 - shrinkage) / (views - 1) as f64);
    let by_rows = sample.free_rows().map(|rows| rows.saturating_sub(1) as usize);
    let (correlations, directions) = leading(between, by_rows, options.k)?;
    let mut common = pooled.combine(&directions, None)?;
    let varies = standardise_scores(&whitened, pooled, &mut common)?;
    let mut kept: Vec<usize> =
        (0..correlations.len()).filter(|&c| varies.get(c) != Some(&false)).collect();
    kept.truncate(options.k.unwrap_or(usize::MAX));
    let mut correlations = correlations.select(Axis(0), &kept).clamp(-1.0, 1.0);
    let map = select_rows(&common.map, &kept);
    // By the pooled loadings, so that the order of the views changes no sign.
    let signs = signs_of(&select_rows(&common.covariances, &kept));
    let combined: Vec<_> =
        (0..views).map(|view| subjects.combinations(view, &map, &per_unit)).collect();

    let exactness = Exactness {
        resolution: Resolution::of_moments(f64::EPSILON, views),
        columns: subjects.columns.iter().collect(),
    };
    let (count, ridge) = (kept.len(), pooled.options.ridge());
    let (mut information, mut fitted_correlations) = (Array1::zeros(count), Array1::zeros(count));
    let mut shares = Array2::zeros((count, views));
    for batch in chunks(0..count, (ENTRIES_PER_PASS / (views * views)).max(1)) {
        let mut all = subjects.score_covariances(&per_unit, map.slice(s![batch.clone(), ..]))?;
        for (mut covariance, c) in all.outer_iter_mut().zip(batch) {
            mirror_lower(&mut covariance);
            fitted_correlations[c] = mean_correlation(&covariance);
            shares
                .row_mut(c)
                .assign(&(covariance.sum_axis(Axis(0)) * reciprocal(covariance.sum())));
            let maps = || combined.iter().map(|found| found.map.row(c));
            for (variance, map) in covariance.diag_mut().iter_mut().zip(maps()) {
                *variance = ((1.0 - ridge) * *variance + ridge * map.dot(&map)) / (1.0 - shrinkage);
            }
            let (factor, is_exact) =
                (Factor::of_covariance(&covariance), |left| exactness.holds(left, maps()));
            let bits = factor.bits(is_exact(factor.least_residual()));
            information[c] =
                if has_rows_for_bits(&sample, views, options) { bits } else { f64::NAN };
            if bits.is_infinite() && is_exact(1.0 - correlations[c]) {
                correlations[c] = 1.0;
            }
        }
    }
    if !options.is_shrunk() {
        fitted_correlations = correlations.clone();
    }
    let Subjects { columns, confounds, choice, .. } = subjects;
    let map = map * &per_unit * ndarray::aview1(&signs).insert_axis(Axis(1));
    let finish = |(columns, found)| {
        // A column that is constant in one view keeps its weight there, so that all maps are one.
        let view = oriented(columns, [pooled.rank, pooled.doubted], found, &signs)?;
        Ok(crate::solve::View { map: map.clone(), ..view })
    };
    let views = columns.into_iter().zip(combined).map(finish).collect::<Result<_>>()?;
    let pairs = Pairs { correlations, information, views, sample, confounds, choice };
    Ok(Components { pairs, shares, fitted_correlations })
}

fn check(input: &Input, options: &Options) -> Result<()> {
    check_views(input.layout, options)?;
    let first = input.layout.view(0).len();
    for (view, width) in input.layout.view_widths().enumerate() {
        require!(
            width == first,
            "shared_map=True applies one map to every view, but view 0 has {first} columns and view \
             {view} has {width}; give all the same variables, or leave shared_map out"
        );
        require!(
            options.view(view) == options.view(0),
            "shared_map=True applies one map to every view, so give one value of shrinkage and of \
             pca, not one per view"
        );
    }
    Ok(())
}

/// Some map makes all the views' scores equal if its weights outnumber their differences.
fn check_rows(sample: &Sample, views: usize, rank: usize, options: &Options) -> Result<()> {
    let is_enough =
        |rows: u64| rank as u64 <= rows.saturating_sub(1).saturating_mul(views as u64 - 1);
    require!(
        options.is_shrunk() || sample.counted_rows().is_none_or(is_enough),
        else TooFewRows,
        "the {views} views have rank {rank}, with only {}. Give more rows or views, or use shrinkage \
         or pca",
        rules::shortage(sample, is_enough)
    );
    Ok(())
}

/// The largest eigenpairs. It finds more than `k`, since those of the ridge alone will be dropped.
fn leading(
    between: Array2<f64>,
    by_rows: Option<usize>,
    k: Option<usize>,
) -> Result<(Array1<f64>, Array2<f64>)> {
    let size = between.nrows();
    if size == 0 {
        return Ok((Array1::zeros(0), between));
    }
    let count = by_rows.unwrap_or(size).min(size);
    let found = threads::abandonable(10.0 * (size as f64).powi(3), move || {
        let found = leading_eigen(&between, k.unwrap_or(count).min(count))?;
        if found.values.iter().all(|&value| value > rules::LEAST_STD) {
            Ok(found)
        } else {
            leading_eigen(&between, count)
        }
    })?;
    let count = count.min(found.values.len());
    Ok((found.values.slice_move(s![..count]), found.vectors.slice_move(s![..count, ..])))
}

/// The views, each known by itself, and the means of reading them together.
struct Subjects<'a> {
    /// One for each view if the rows are at hand, and otherwise one for all.
    variables: Vec<Variables>,
    rows: Option<&'a Rows<'a>>,
    columns: Vec<Columns>,
    confounds: Option<Confounds>,
    sample: Sample,
    choice: Choice,
}

impl<'a> Subjects<'a> {
    fn read(input: &mut Input<'a>, options: &Options, own: &Options) -> Result<Self> {
        let read = |input: &mut Input, options: &Options| {
            let attempt =
                |choice: Choice, input: &mut Input| Ok((choice.variables(input, options)?, choice));
            Choice::first(input, options, false).follow(input, options, attempt)
        };
        let (rows, views, mut dropped) = (input.rows_in_memory(), input.layout.view_count(), 0);
        let found = match rows {
            None => vec![read(input, options)?],
            Some(rows) => {
                let (len, width) = (rows.len(), rows.layout().view(0).len());
                memory::check_room(
                    6.0 * (views * width) as f64 * width.min(len) as f64,
                    "the views' covariances",
                )?;
                // A row that is incomplete in one view counts in none.
                let mut weights = Array1::zeros(if rows.is_filtered() { len } else { 0 });
                if rows.is_filtered() {
                    rows.usable(|block, kept| {
                        dropped += block.dropped as u64;
                        let given = block.weights.iter().chain(std::iter::repeat(&1.0));
                        kept.iter().zip(given).for_each(|(&row, &weight)| weights[row] = weight);
                    })?;
                }
                let usable =
                    if rows.is_filtered() { rows.reweighted(weights.view()) } else { rows.clone() };
                let alone = |view| read(&mut Input::from_source(&usable.view_alone(view)), own);
                threads::map(views, (len * rows.width()) as f64 * (width + 32) as f64, alone)?
            }
        };
        let (choice, variables) =
            (found[0].1, Vec::from_iter(found.into_iter().map(|(found, _)| found)));
        let removed: Vec<_> =
            variables.iter().filter_map(|found| found.confounds.as_ref()).collect();
        let coefficients = Vec::from_iter(removed.iter().map(|found| found.coefficients.view()));
        let confounds = concatenate(Axis(1), &coefficients)
            .ok()
            .map(|coefficients| Confounds { mean: removed[0].mean.clone(), coefficients });
        let sample =
            Sample { dropped: dropped.max(variables[0].sample.dropped), ..variables[0].sample };
        let mut subjects = Self { variables, rows, columns: Vec::new(), confounds, sample, choice };
        subjects.columns =
            subjects.views().into_iter().map(|(all, view)| all.columns(view)).collect();
        Ok(subjects)
    }

    fn views<'s>(&'s self) -> Vec<(&'s Variables, usize)> {
        let own = |all: &'s Variables| (0..all.layout.view_count()).map(move |view| (all, view));
        self.variables.iter().flat_map(own).collect()
    }

    /// One view's scores through `map`, whose weights are for variables multiplied by `per_unit`.
    fn combinations(&self, view: usize, map: &Array2<f64>, per_unit: &Array1<f64>) -> Combinations {
        let (all, place) = self.views()[view];
        let (map, vectors) = (map * &(&self.columns[view].std * per_unit), all.vectors(place));
        let scores = product(&map, &vectors);
        let inverse = row_products(&scores, &scores).sqrt().mapv(reciprocal);
        Combinations {
            map,
            covariances: product(&scores, &vectors.t()) * inverse.insert_axis(Axis(1)),
        }
    }

    /// The lower triangles of some covariances. `add` is shown blocks of rows, all views side by side.
    fn covariances(
        &self,
        per_unit: &Array1<f64>,
        (count, size): (usize, usize),
        add: impl Fn(&mut Array3<f64>, ArrayView2<f64>) + Sync,
    ) -> Result<Array3<f64>> {
        let (shape, columns) = ((count, size, size), self.columns.iter());
        memory::check_square(size, 4 * count)?;
        let Some(rows) = self.rows else {
            // The entries of a root of the moments serve as rows.
            let scaled = |((all, view), own): ((&Variables, usize), &Columns)| {
                &all.vectors(view).t() * &(&own.std * per_unit)
            };
            let blocks: Vec<_> = self.views().into_iter().zip(columns).map(scaled).collect();
            let rows = joined(Axis(1), &blocks);
            let mut sums = Array3::zeros(shape);
            add(&mut sums, rows.view());
            return Ok(sums);
        };
        let scale = |own: &Columns| own.std.mapv(|std| f64::from(std > 0.0)) * per_unit;
        let residuals = Residuals {
            rows,
            mean: columns.clone().flat_map(|own| own.mean.iter().copied()).collect(),
            scale: columns.flat_map(scale).collect(),
            confounds: self.confounds.as_ref(),
            sample: self.sample,
        };
        let flops = (count * size * (size + 2 * per_unit.len())) as f64;
        let (sums, factor) = residuals.sum(shape, flops, |sums, block, _| add(sums, block))?;
        Ok(sums * factor)
    }

    /// The covariance of the sum of the views, after `whitening`.
    fn covariance_of_sum(
        &self,
        per_unit: &Array1<f64>,
        whitening: &Array2<f64>,
    ) -> Result<Array2<f64>> {
        let (rank, width) = whitening.dim();
        let found = self.covariances(per_unit, (1, rank), |sums, block| {
            let mut total = Array2::zeros((block.nrows(), width));
            block.axis_chunks_iter(Axis(1), width).for_each(|view| total += &view);
            add_products(sums, product(whitening, &total.t()).insert_axis(Axis(0)));
        })?;
        let mut covariance = found.index_axis_move(Axis(0), 0);
        mirror_lower(&mut covariance);
        Ok(covariance)
    }

    /// For each row of `map`, the covariance of the views' scores.
    fn score_covariances(
        &self,
        per_unit: &Array1<f64>,
        map: ArrayView2<f64>,
    ) -> Result<Array3<f64>> {
        let ((count, width), views) = (map.dim(), self.columns.len());
        self.covariances(per_unit, (count, views), |sums, block| {
            let mut scores = Array3::zeros((count, views, block.nrows()));
            for (out, view) in
                scores.axis_iter_mut(Axis(1)).zip(block.axis_chunks_iter(Axis(1), width))
            {
                multiply_into(
                    (out, Shape::Full),
                    None,
                    (map, Shape::Full),
                    (view.t(), Shape::Full),
                );
            }
            add_products(sums, scores);
        })
    }
}

/// Adds the dot products of each matrix's rows to a lower triangle.
fn add_products(sums: &mut Array3<f64>, vectors: Array3<f64>) {
    for (sums, rows) in sums.outer_iter_mut().zip(vectors.outer_iter()) {
        multiply_into(
            (sums, Shape::Lower),
            Some(1.0),
            (rows, Shape::Full),
            (rows.t(), Shape::Full),
        );
    }
}
