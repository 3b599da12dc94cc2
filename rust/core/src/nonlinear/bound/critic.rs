//! A mixture's density ratio p(x, y) / p(x) p(y), on rows as they are paired and as they are not.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::mixture::{BLOCK, Density, Mixture, line, term, term_count};
use crate::kernels::{Lookahead, Padded, exponentiate, set_product, vectorised};

/// A component's log density is a part in x, a part in y and a bilinear one, so one small product
/// gives it for every x of a block with every y.
pub struct Critic {
    /// The coordinates that belong to x.
    split: usize,
    marginals: [Density; 2],
    /// The terms of the joint density that hold one side alone.
    parts: [Density; 2],
    /// For each component, the coefficient of each coordinate of y with each of x.
    bilinear: Vec<Array2<f64>>,
    x: Padded,
    left: Padded,
    right: Padded,
    exponents: Padded,
    ratios: Padded,
}

impl Critic {
    pub fn new(mixture: &Mixture, split: usize, dimension: usize) -> Self {
        let (joint, width) = (mixture.coefficients(0..dimension), dimension - split);
        let place = |i: usize| if i == 0 { 0 } else { split + i };
        let in_y = (0..=width).flat_map(|i| (0..=i).map(move |j| term(place(i), place(j))));
        let mut y_part = joint.select(Axis(1), &in_y.collect::<Vec<_>>());
        y_part.column_mut(0).fill(0.0);
        let bilinear = joint.outer_iter().map(|own| {
            Array2::from_shape_fn((width, split), |(i, j)| own[term(split + i + 1, j + 1)])
        });
        let [mut left, mut right] = [(); 2].map(|()| Padded::zeros(width + 2, BLOCK));
        left.row_mut(width + 1).fill(1.0);
        right.row_mut(width).fill(1.0);
        Self {
            split,
            marginals: [0..split, split..dimension]
                .map(|own| Density::new(mixture.coefficients(own))),
            parts: [joint.slice(s![.., ..term_count(split)]).to_owned(), y_part].map(Density::new),
            bilinear: bilinear.collect(),
            x: Padded::zeros(split, BLOCK),
            left,
            right,
            exponents: Padded::zeros(BLOCK, BLOCK),
            ratios: Padded::zeros(BLOCK, BLOCK),
        }
    }

    /// The ratio for the x of each point, in rows, with the y of each point, in columns.
    pub fn ratios(&mut self, block: ArrayView2<f64>) -> ArrayView2<'_, f64> {
        let Self { marginals, parts, bilinear, left, right, exponents, ratios, .. } = self;
        let ((x, y), len) = (block.split_at(Axis(0), self.split), block.ncols());
        let (width, lookahead) = (y.nrows(), &mut Lookahead::default());
        let logs = [marginals[0].logs(x), marginals[1].logs(y)];
        parts[0].evaluate(x);
        parts[1].evaluate(y);
        self.x.view_mut().slice_move(s![.., ..len]).assign(&x);
        right.view_mut().slice_move(s![..width, ..len]).assign(&y);
        ratios.clear();
        for (k, bilinear) in bilinear.iter().enumerate() {
            set_product(left, bilinear.view(), &self.x, lookahead);
            for (side, out) in
                [left.row_mut(width), right.row_mut(width + 1)].into_iter().enumerate()
            {
                let own = line(&parts[side].parts, k).iter().zip(&logs[side]);
                out.iter_mut().zip(own).for_each(|(out, (part, log))| *out = part - log);
            }
            set_product(exponents, left.view().reversed_axes(), right, lookahead);
            exponentiate(exponents.as_mut_slice());
            vectorised(
                #[inline(always)]
                || {
                    let both = ratios.as_mut_slice().iter_mut().zip(exponents.as_slice());
                    both.for_each(|(sum, part)| *sum += part);
                },
            );
        }
        ratios.view().slice_move(s![..len, ..len])
    }
}
