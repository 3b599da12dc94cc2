//! The fields of a model, declared once. Stacks, the bindings, saved files and the tests of one
//! route against another all follow this table.

use std::mem::take;

use ndarray::{Array1, Array2};

use super::Pairs;
use crate::rows::Layout;
use crate::whiten::Options;

#[derive(Clone, Copy)]
pub struct Field {
    /// As Python and saved files know it.
    pub name: &'static str,
    /// A letter for each axis: k pairs, p and q variables, d = p + q, c confounds, v views.
    pub axes: &'static str,
    /// The least and the most that an entry can be.
    pub range: [f64; 2],
    pub quantity: Quantity,
}

/// Those with a number belong to that view.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Correlations,
    Information,
    Map(usize),
    Loadings(usize),
    CrossLoadings(usize),
    Mean(usize),
    Std(usize),
    ConfoundMean,
    ConfoundCoefficients,
    Rank,
    Doubted,
    Samples,
    RowsDropped,
    ConfoundRank,
    FractionalWeights,
    Shrinkage,
    HasPca,
    Reversible,
}

/// How one problem holds a field's entries. A stack holds an array of them, unless they are shared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Array,
    Real,
    Count,
    Flag,
}

const ANY: [f64; 2] = [f64::MIN, f64::MAX];
const POSITIVE: [f64; 2] = [0.0, f64::MAX];
const COUNT: [f64; 2] = [0.0, (1_u64 << 62) as f64];
const SHARE: [f64; 2] = [0.0, 1.0];
const CORRELATION: [f64; 2] = [-1.000001, 1.000001];

const fn field(
    name: &'static str,
    axes: &'static str,
    range: [f64; 2],
    quantity: Quantity,
) -> Field {
    Field { name, axes, range, quantity }
}

pub static FIELDS: [Field; 23] = [
    field("correlations", "k", CORRELATION, Quantity::Correlations),
    field("information", "k", [0.0, f64::INFINITY], Quantity::Information),
    field("x_map", "kp", ANY, Quantity::Map(0)),
    field("y_map", "kq", ANY, Quantity::Map(1)),
    field("x_loadings", "kp", CORRELATION, Quantity::Loadings(0)),
    field("y_loadings", "kq", CORRELATION, Quantity::Loadings(1)),
    field("x_cut_cross_loadings", "kp", CORRELATION, Quantity::CrossLoadings(0)),
    field("y_cut_cross_loadings", "kq", CORRELATION, Quantity::CrossLoadings(1)),
    field("x_mean", "p", ANY, Quantity::Mean(0)),
    field("y_mean", "q", ANY, Quantity::Mean(1)),
    field("x_spread", "p", POSITIVE, Quantity::Std(0)),
    field("y_spread", "q", POSITIVE, Quantity::Std(1)),
    field("confound_mean", "c", ANY, Quantity::ConfoundMean),
    field("confound_coefficients", "cd", ANY, Quantity::ConfoundCoefficients),
    field("rank", "v", COUNT, Quantity::Rank),
    field("doubted_directions", "v", COUNT, Quantity::Doubted),
    field("n_samples", "", POSITIVE, Quantity::Samples),
    field("rows_dropped", "", COUNT, Quantity::RowsDropped),
    field("confound_rank", "", COUNT, Quantity::ConfoundRank),
    field("fractional_weights", "", SHARE, Quantity::FractionalWeights),
    field("shrinkage", "v", SHARE, Quantity::Shrinkage),
    field("pca_sides", "v", SHARE, Quantity::HasPca),
    field("reversible", "", SHARE, Quantity::Reversible),
];

#[derive(Debug)]
pub enum Value {
    Vector(Array1<f64>),
    Matrix(Array2<f64>),
    Number(f64),
    Flag(bool),
    PerView(Vec<Value>),
    /// The field has its default: no confounds, no rows dropped, no shrinkage and so on.
    Default,
}

impl Value {
    /// All its numbers, row by row.
    pub fn entries(&self) -> Vec<f64> {
        match self {
            Self::Vector(vector) => vector.to_vec(),
            Self::Matrix(matrix) => matrix.iter().copied().collect(),
            Self::Number(number) => vec![*number],
            Self::Flag(flag) => vec![f64::from(*flag)],
            Self::PerView(values) => values.iter().flat_map(Self::entries).collect(),
            Self::Default => Vec::new(),
        }
    }
}

impl Field {
    /// The table for a model of `count` views, by name. Each view has the fields of x.
    pub fn for_views(count: usize) -> impl Iterator<Item = (String, Self)> {
        let of_view = |field: Self, view: usize| {
            let quantity = match field.quantity {
                Quantity::Map(0) => Quantity::Map(view),
                Quantity::Loadings(0) => Quantity::Loadings(view),
                Quantity::Mean(0) => Quantity::Mean(view),
                Quantity::Std(0) => Quantity::Std(view),
                _ => return None,
            };
            Some((format!("view{view}{}", &field.name[1..]), Self { quantity, ..field }))
        };
        let common = FIELDS.into_iter().filter(|field| !field.axes.contains(['p', 'q']));
        let own = (0..count).flat_map(move |view| FIELDS.map(|field| of_view(field, view)));
        common.map(|field| (field.name.to_string(), field)).chain(own.flatten())
    }

    pub fn kind(&self) -> Kind {
        match self.quantity {
            Quantity::Rank | Quantity::Doubted | Quantity::RowsDropped | Quantity::ConfoundRank => {
                Kind::Count
            }
            Quantity::Samples | Quantity::Shrinkage => Kind::Real,
            Quantity::FractionalWeights | Quantity::HasPca | Quantity::Reversible => Kind::Flag,
            _ => Kind::Array,
        }
    }

    /// Whether it is an option of the call, which a stack's members share.
    pub fn is_shared(&self) -> bool {
        matches!(self.quantity, Quantity::Shrinkage | Quantity::HasPca | Quantity::Reversible)
    }

    /// Its shape for one problem that has all the pairs that it can.
    pub fn shape(&self, layout: &Layout, options: &Options) -> Vec<usize> {
        let length = |axis: char| match axis {
            'k' => options.k.or(layout.view_widths().min()).unwrap_or(0),
            'p' => layout.view(0).len(),
            'q' => layout.view(1).len(),
            'd' => layout.views_width(),
            'c' => layout.confounds().map_or(0, |range| range.len()),
            _ => layout.view_count(),
        };
        self.axes.chars().map(length).collect()
    }

    /// Its value if it is shared.
    pub fn setting(&self, options: &Options) -> Value {
        let views = options.views.iter();
        match self.quantity {
            Quantity::Shrinkage if options.is_shrunk() => {
                Value::PerView(views.map(|view| Value::Number(view.shrinkage)).collect())
            }
            Quantity::HasPca if options.has_pca() => {
                Value::PerView(views.map(|view| Value::Flag(view.pca.is_some())).collect())
            }
            Quantity::Reversible if options.reversible => Value::Flag(true),
            _ => Value::Default,
        }
    }

    /// Moves its value out of a model that was fitted with these options.
    pub fn take(&self, pairs: &mut Pairs, options: &Options) -> Value {
        let Pairs { correlations, information, views, sample, confounds, choice: _ } = pairs;
        let count = |count: f64| if count > 0.0 { Value::Number(count) } else { Value::Default };
        match (self.quantity, confounds) {
            (Quantity::Correlations, _) => Value::Vector(take(correlations)),
            (Quantity::Information, _) => Value::Vector(take(information)),
            (Quantity::Map(view), _) => Value::Matrix(take(&mut views[view].map)),
            (Quantity::Loadings(view), _) => Value::Matrix(take(&mut views[view].loadings)),
            (Quantity::CrossLoadings(view), _) => {
                views[view].cross_loadings.take().map_or(Value::Default, Value::Matrix)
            }
            (Quantity::Mean(view), _) => Value::Vector(take(&mut views[view].mean)),
            (Quantity::Std(view), _) => Value::Vector(take(&mut views[view].std)),
            (Quantity::ConfoundMean, Some(found)) => Value::Vector(take(&mut found.mean)),
            (Quantity::ConfoundCoefficients, Some(found)) => {
                Value::Matrix(take(&mut found.coefficients))
            }
            (Quantity::ConfoundMean | Quantity::ConfoundCoefficients, None) => Value::Default,
            (Quantity::Rank, _) => {
                Value::PerView(views.iter().map(|view| Value::Number(view.rank as f64)).collect())
            }
            (Quantity::Doubted, _) if views.iter().all(|view| view.doubted == 0) => Value::Default,
            (Quantity::Doubted, _) => Value::PerView(
                views.iter().map(|view| Value::Number(view.doubted as f64)).collect(),
            ),
            (Quantity::Samples, _) => sample.n_samples.map_or(Value::Default, Value::Number),
            (Quantity::RowsDropped, _) => count(sample.dropped as f64),
            (Quantity::ConfoundRank, _) => count(sample.confound_rank as f64),
            (Quantity::FractionalWeights, _) if sample.has_fractional_weights() => {
                Value::Flag(true)
            }
            (Quantity::FractionalWeights, _) => Value::Default,
            (Quantity::Shrinkage | Quantity::HasPca | Quantity::Reversible, _) => {
                self.setting(options)
            }
        }
    }
}
