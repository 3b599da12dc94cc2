//! Two sides cut to a few coordinates each, and what each row is for while a fold is held out.

use ndarray::{Array2, ArrayView1};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::critic::Critic;
use super::mixture::Mixture;

/// Rows enough to show which values repeat.
const SAMPLED_ROWS: usize = 2048;
/// On a value that repeats, a component's standard deviation is at least this share of the gap to
/// the next value.
const ATOM_WIDTH: f64 = 0.25;

/// Each list of rows is in random order.
pub struct Roles {
    pub training_folds: Vec<usize>,
    pub validation_fold: usize,
    pub training: Vec<usize>,
    pub validation: Vec<usize>,
    pub both: Vec<usize>,
}

impl Roles {
    pub fn new(folds: &[Vec<usize>], held_out: usize, seed: u64) -> Self {
        let validation_fold = (held_out + 1) % folds.len();
        let training_folds: Vec<usize> =
            (0..folds.len()).filter(|fold| ![held_out, validation_fold].contains(fold)).collect();
        let mut training: Vec<_> = training_folds.iter().flat_map(|&i| folds[i].clone()).collect();
        let validation = folds[validation_fold].clone();
        let mut both = [&training[..], &validation].concat();
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(!seed);
        training.shuffle(random);
        both.shuffle(random);
        Self { training_folds, validation_fold, training, validation, both }
    }
}

pub struct Distilled {
    /// Those of x and then those of y, each with an entry for every row.
    coordinates: Vec<Vec<f64>>,
    /// How many belong to x.
    split: usize,
    /// For each coordinate, the values that repeat, each with the gap to the nearest other value.
    atoms: Vec<Vec<[f64; 2]>>,
    /// They are the linear pairs alone, for one Gaussian.
    pub is_linear: bool,
    /// The training rows flatter them, and so cannot be used to fit a critic.
    pub is_overfitted: bool,
}

impl Distilled {
    /// Each side has a row for each coordinate.
    pub fn new(sides: [Array2<f64>; 2]) -> Self {
        let rows = || sides.iter().flat_map(|side| side.outer_iter());
        Self {
            coordinates: rows().map(|values| values.to_vec()).collect(),
            split: sides[0].nrows(),
            atoms: rows().map(atoms).collect(),
            is_linear: false,
            is_overfitted: false,
        }
    }

    pub fn linear(self) -> Self {
        Self { is_linear: true, ..self }
    }

    pub fn overfitted(self, is_overfitted: bool) -> Self {
        Self { is_overfitted, ..self }
    }

    /// A row for each coordinate, and a column for each of these rows.
    pub fn points(&self, rows: &[usize]) -> Array2<f64> {
        let shape = (self.coordinates.len(), rows.len());
        Array2::from_shape_fn(shape, |(i, j)| self.coordinates[i][rows[j]])
    }

    /// Components that have shrunk onto a repeated value are all given one width there. Their
    /// densities then compare as their weights do, and not by which is the narrowest.
    pub fn critic(&self, mixture: &Mixture) -> Critic {
        let least_std = |coordinate: usize, mean: f64| {
            let mut atoms = self.atoms[coordinate].iter();
            let near = atoms.find(|[value, gap]| (value - mean).abs() < ATOM_WIDTH * gap);
            near.map_or(0.0, |[_, gap]| ATOM_WIDTH * gap)
        };
        Critic::new(&mixture.widened(least_std), self.split, self.coordinates.len())
    }
}

fn atoms(values: ArrayView1<f64>) -> Vec<[f64; 2]> {
    let step = values.len().div_ceil(SAMPLED_ROWS);
    let mut sorted: Vec<f64> = values.iter().step_by(step).copied().collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let levels: Vec<&[f64]> = sorted.chunk_by(f64::eq).collect();
    let atom = |i: usize| {
        let neighbours = [i.wrapping_sub(1), i + 1].into_iter().filter_map(|j| levels.get(j));
        let gap = neighbours.map(|other| (other[0] - levels[i][0]).abs()).reduce(f64::min)?;
        (levels[i].len() > 1).then_some([levels[i][0], gap])
    };
    (0..levels.len()).filter_map(atom).collect()
}
