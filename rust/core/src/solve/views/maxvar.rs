//! A map for each view: the leading eigenvectors of the whitened views' joint covariance
//! (Kettenring's MAXVAR).

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Array3, Axis, s};

use super::scores::{
    Components, Factor, check_rows, check_views, has_rows_for_bits, mean_correlation,
};
use crate::Result;
use crate::linalg::{
    Eigen, joined, leading_eigen, mirror_lower, product, reciprocal, row_products, select_rows, svd,
};
use crate::rows::Rows;
use crate::runtime::{memory, threads};
use crate::solve::finish::{
    Exactness, NEAR_EXACT, check_resolved, combine, oriented, signs_of, standardise_scores,
};
use crate::solve::fit::on_whitened_views;
use crate::solve::{Pairs, View, solve};
use crate::whiten::{Choice, Input, Options, WhitenedViews, rules};

/// The components of two or more views. Those of two are their pairs.
pub fn views(input: &mut Input, options: &Options) -> Result<Components> {
    check_views(input.layout, options)?;
    if input.layout.view_count() == 2 {
        let pairs: Pairs = solve(input, options)?;
        let count = pairs.correlations.len();
        let entry = |(c, i, j)| if i == j { 1.0 } else { pairs.correlations[c] };
        let correlations = Array3::from_shape_fn((count, 2, 2), entry);
        return Ok(with_shares(pairs, Array2::from_elem((count, 2), 0.5), &correlations, options));
    }
    Choice::first(input, options, false).follow(input, options, |choice, input| {
        on_whitened_views(choice, input, options, components)
    })
}

fn components(
    whitened: WhitenedViews,
    options: &Options,
    choice: Choice,
    rows: Option<&Rows>,
) -> Result<Components> {
    let (joint, views) =
        (Between::new(&whitened, component_count(&whitened, options)?)?, whitened.views.len());
    let Eigen { values, mut vectors } = joint.leading(options)?;
    let mut correlations = (values / (views - 1) as f64).clamp(0.0, 1.0);
    let has_vectors = whitened.views[0].vectors.is_some() && !options.is_shrunk();
    if has_vectors {
        joint.resolve_near_exact(&whitened, &mut correlations, &mut vectors)?;
    }
    let count = correlations.len().min(joint.count);
    let mut correlations = correlations.slice_move(s![..count]);
    let (shares, directions) = joint.split(&vectors.slice_move(s![..count, ..]));
    let between = joint.score_correlations(&directions);
    let mut combined = combine(&whitened, &directions, options, rows)?;

    let exactness = Exactness::of(&whitened, options);
    let mut information = Array1::from_elem(count, f64::NAN);
    for (c, (bits, r)) in information.iter_mut().zip(&mut correlations).enumerate() {
        if !has_rows_for_bits(&whitened.sample, views, options) {
            break;
        }
        let factor = match has_vectors {
            true => Factor::of_vectors(score_vectors(&whitened, &directions, c)),
            false => Factor::of_covariance(&between.index_axis(Axis(0), c)),
        };
        check_resolved(whitened.one_pass_condition, factor.least_residual())?;
        let is_exact = |residual| exactness.holds(residual, combined.iter().map(|v| v.map.row(c)));
        *bits = factor.bits(is_exact(factor.least_residual()));
        *r = if bits.is_infinite() && is_exact(1.0 - *r) { 1.0 } else { *r };
    }

    for (view, found) in whitened.views.iter().zip(&mut combined) {
        let varies = standardise_scores(&whitened, view, found)?;
        for c in (0..varies.len()).filter(|&c| !varies[c]) {
            found.map.row_mut(c).fill(0.0);
            found.covariances.row_mut(c).fill(0.0);
        }
    }
    let signs = signs_of(&combined[0].covariances);
    let WhitenedViews { views, sample, confounds, .. } = whitened;
    let views = views.into_iter().zip(combined);
    let views =
        views.map(|(view, found)| oriented(view.columns, [view.rank, view.doubted], found, &signs));
    let views = views.collect::<Result<_>>()?;
    let pairs = Pairs { correlations, information, views, sample, confounds, choice };
    Ok(with_shares(pairs, shares, &between, options))
}

/// As many as the narrowest view has directions. It refuses too few rows.
fn component_count(whitened: &WhitenedViews, options: &Options) -> Result<usize> {
    let (views, sample) = (&whitened.views, &whitened.sample);
    let mut order: Vec<usize> = (0..views.len()).collect();
    order.sort_by_key(|&i| (views[i].options.shrinkage > 0.0, std::cmp::Reverse(views[i].rank)));
    check_rows(sample, views, [order[0].min(order[1]), order[0].max(order[1])])?;
    let by_rows = sample.free_rows().map(|rows| rows.saturating_sub(1) as usize);
    Ok(views.iter().map(|view| view.rank).chain(by_rows).chain(options.k).min().unwrap_or(0))
}

/// The covariance of all the views' whitened directions, less the identity. Without it, a small
/// correlation keeps its digits.
struct Between {
    matrix: Arc<Array2<f64>>,
    /// Where each view's directions are.
    ranges: Vec<Range<usize>>,
    /// Of the components that are wanted.
    count: usize,
}

impl Between {
    fn new(whitened: &WhitenedViews, count: usize) -> Result<Self> {
        let (mut ranges, mut size) = (Vec::new(), 0);
        for view in &whitened.views {
            ranges.push(size..size + view.dimension());
            size += view.dimension();
        }
        memory::check_square(size, 4)?;
        let (mut matrix, mut blocks) = (Array2::zeros((size, size)), Vec::new());
        let mut below = matrix.view_mut();
        for (i, own) in ranges.iter().enumerate() {
            let mut band;
            (band, below) = below.split_at(Axis(0), own.len());
            for (j, other) in ranges[..i].iter().enumerate() {
                let block;
                (block, band) = band.split_at(Axis(1), other.len());
                blocks.push((i, j, block));
            }
        }
        let flops = (size as f64).powi(3) / ranges.len() as f64;
        threads::for_each(blocks, flops, |(i, j, mut block)| {
            block.assign(&whitened.shrunk_cross(i, j));
            Ok(())
        })?;
        mirror_lower(&mut matrix);
        Ok(Self { matrix: Arc::new(matrix), ranges, count: count.min(size) })
    }

    /// The wanted eigenpairs, and any more that rounding may have put in the wrong order.
    fn leading(&self, options: &Options) -> Result<Eigen> {
        let (matrix, size, count) = (self.matrix.clone(), self.matrix.nrows(), self.count);
        if count == 0 {
            return Ok(Eigen { values: Array1::zeros(0), vectors: Array2::zeros((0, size)) });
        }
        let close = (self.ranges.len() - 1) as f64 * (1.0 - rules::RESOLVED_SCORE_VARIANCE);
        let Eigen { values, vectors } =
            threads::abandonable(10.0 * (size as f64).powi(3), move || {
                let found = leading_eigen(&matrix, count)?;
                let is_cut = found.values.len() == count && found.values[count - 1] > close;
                if is_cut { leading_eigen(&matrix, size) } else { Ok(found) }
            })?;
        // A ridge alone makes no component.
        let floor = if options.is_shrunk() { rules::LEAST_STD } else { f64::NEG_INFINITY };
        let kept = |&(i, &value): &(usize, &f64)| value > floor && (i < count || value > close);
        let count = values.iter().enumerate().take_while(kept).count();
        Ok(Eigen {
            values: values.slice_move(s![..count]),
            vectors: vectors.slice_move(s![..count, ..]),
        })
    }

    /// Finds 1 − r from the distances between the views' scores and their mean, and so separates the
    /// components that the covariance could not tell apart.
    fn resolve_near_exact(
        &self,
        whitened: &WhitenedViews,
        correlations: &mut Array1<f64>,
        eigenvectors: &mut Array2<f64>,
    ) -> Result<()> {
        let near = correlations.iter().take_while(|&&r| r > NEAR_EXACT).count();
        if near == 0 {
            return Ok(());
        }
        let scores = |(view, range): (&crate::whiten::WhitenedView, &Range<usize>)| {
            let vectors = view.vectors.as_ref().expect("all views have them, or none");
            product(&eigenvectors.slice(s![..near, range.clone()]), vectors)
        };
        let scores: Vec<_> = whitened.views.iter().zip(&self.ranges).map(scores).collect();
        let scores =
            ndarray::stack(Axis(1), &Vec::from_iter(scores.iter().map(|rows| rows.view())));
        let (scores, views) = (scores.expect("in one space"), self.ranges.len() as f64);
        let gaps = &scores - &(scores.sum_axis(Axis(1)).insert_axis(Axis(1)) / views);
        let gaps = svd(&gaps.to_shape((near, gaps.len() / near)).expect("all its entries"), near)?;
        let closest_first = select_rows(&gaps.left, &Vec::from_iter((0..near).rev()));
        let rotated = product(&closest_first, &eigenvectors.slice(s![..near, ..]));
        eigenvectors.slice_mut(s![..near, ..]).assign(&rotated);
        let deficits = gaps.values.slice(s![..;-1]).pow2() * (views / (views - 1.0));
        correlations.slice_mut(s![..near]).assign(&(1.0 - deficits));
        Ok(())
    }

    /// Each view's share of each eigenvector, and its part as a unit vector. A part that is only
    /// rounding error becomes zero: that view has nothing of the component.
    fn split(&self, eigenvectors: &Array2<f64>) -> (Array2<f64>, Vec<Array2<f64>>) {
        let mut shares = Array2::zeros((eigenvectors.nrows(), self.ranges.len()));
        let unit = |(mut shares, range): (ndarray::ArrayViewMut1<f64>, &Range<usize>)| {
            let part = eigenvectors.slice(s![.., range.clone()]);
            let is_noise = |share: f64| share < rules::LEAST_STD.powi(2);
            shares.assign(
                &row_products(&part, &part).mapv(|share| if is_noise(share) { 0.0 } else { share }),
            );
            &part * &shares.sqrt().mapv(reciprocal).insert_axis(Axis(1))
        };
        let directions = shares.columns_mut().into_iter().zip(&self.ranges).map(unit).collect();
        (shares, directions)
    }

    /// For each component, the correlation matrix of its scores.
    fn score_correlations(&self, directions: &[Array2<f64>]) -> Array3<f64> {
        let views = self.ranges.len();
        let mut correlations = Array3::ones((directions[0].nrows(), views, views));
        for (i, own) in self.ranges.iter().enumerate() {
            let images = product(&directions[i], &self.matrix.slice(s![own.clone(), ..own.start]));
            for (j, other) in self.ranges[..i].iter().enumerate() {
                let found = row_products(&images.slice(s![.., other.clone()]), &directions[j]);
                correlations.slice_mut(s![.., i, j]).assign(&found);
                correlations.slice_mut(s![.., j, i]).assign(&found);
            }
        }
        correlations
    }
}

/// One component's score from each view.
fn score_vectors(
    whitened: &WhitenedViews,
    directions: &[Array2<f64>],
    component: usize,
) -> Array2<f64> {
    let bases = whitened.views.iter().filter_map(|view| view.vectors.as_ref());
    let own = |directions: &Array2<f64>| directions.slice(s![component..=component, ..]).to_owned();
    let scores: Vec<_> =
        directions.iter().zip(bases).map(|(all, basis)| product(&own(all), basis)).collect();
    joined(Axis(0), &scores)
}

/// `correlations` has each component's matrix in the shrunk covariance.
fn with_shares(
    pairs: Pairs,
    shares: Array2<f64>,
    correlations: &Array3<f64>,
    options: &Options,
) -> Components {
    if !options.is_shrunk() {
        return Components { fitted_correlations: pairs.correlations.clone(), pairs, shares };
    }
    // What takes each view's row of a shrunk correlation matrix to that of the real, weighted scores.
    let mut scales = shares.sqrt();
    for (i, View { map, loadings, std, .. }) in pairs.views.iter().enumerate() {
        let shrunk =
            row_products(&(map * std), loadings) * (1.0 - options.view(i).shrinkage).sqrt();
        scales.column_mut(i).zip_mut_with(&shrunk, |scale, &shrunk| *scale *= reciprocal(shrunk));
    }
    let fitted = |c: usize| {
        let scales = scales.row(c);
        let mut covariance =
            &correlations.index_axis(Axis(0), c) * &scales * scales.insert_axis(Axis(1));
        covariance.diag_mut().assign(&shares.row(c));
        mean_correlation(&covariance)
    };
    Components { fitted_correlations: Array1::from_shape_fn(shares.nrows(), fitted), pairs, shares }
}
