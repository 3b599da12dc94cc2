//! Blocks of rows that can each be counted any number of times, as folds and resamples need.

use ndarray::{Array1, Array2, ArrayView1};

use crate::moments::{BlockSums, Moments};
use crate::rows::{Layout, Rows};
use crate::whiten::Input;
use crate::{Result, require};

/// The sums of some blocks of rows, with what a solver must know of their columns.
pub struct Summed<'a> {
    pub sums: BlockSums<'a>,
    pub layout: Layout,
    pub precision: Vec<f64>,
}

impl Summed<'_> {
    pub fn total(&self) -> Moments {
        self.sums.merged(&Array2::ones((1, self.sums.blocks()))).remove(0)
    }

    pub fn input<'a>(&'a self, moments: &'a Moments) -> Input<'a> {
        Input::from_moments(moments, &self.precision, &self.layout)
    }
}

/// Rows in memory, and the block of each. A row that does not count has a negative number.
pub struct Labelled<'a> {
    pub rows: Rows<'a>,
    pub blocks: &'a [isize],
}

/// The blocks' sums, their rows, or both. With both, rows are read only where sums lack accuracy.
pub struct Resampled<'a> {
    pub(super) summed: Option<Summed<'a>>,
    pub(super) rows: Option<Labelled<'a>>,
    pub(super) blocks: usize,
}

impl<'a> Resampled<'a> {
    pub fn new(summed: Option<Summed<'a>>, rows: Option<Labelled<'a>>) -> Result<Self> {
        let named =
            rows.iter().flat_map(|rows| rows.blocks).map(|&b| (b + 1).max(0) as usize).max();
        let blocks = summed.as_ref().map(|summed| summed.sums.blocks()).or(named).unwrap_or(0);
        require!(
            blocks >= named.unwrap_or(1).max(1)
                && rows.as_ref().is_none_or(|given| given.blocks.len() == given.rows.len()),
            "give the blocks' sums, or rows and the block of each"
        );
        Ok(Self { summed, rows, blocks })
    }

    pub(super) fn layout(&self) -> &Layout {
        let of_rows = self.rows.as_ref().map(|labelled| labelled.rows.layout());
        self.summed.as_ref().map(|summed| &summed.layout).or(of_rows).expect("one was given")
    }

    /// For each row of `times`, the moments, if there are sums.
    pub(super) fn moments(&self, times: &Array2<f64>) -> Vec<Option<Moments>> {
        match &self.summed {
            Some(summed) => summed.sums.merged(times).into_iter().map(Some).collect(),
            None => vec![None; times.nrows()],
        }
    }

    /// The rows in the blocks that count, given as 1 and 0.
    pub(super) fn count_rows(&self, chosen: ArrayView1<f64>) -> usize {
        let labels = self.rows.iter().flat_map(|labelled| labelled.blocks);
        let by_rows = || labels.filter_map(|&block| chosen.get(block as usize)).sum();
        let by_sums = |summed: &Summed| chosen.dot(&summed.sums.counts.column(0));
        self.summed.as_ref().map_or_else(by_rows, by_sums) as usize
    }

    /// Runs `work` on the rows, with each block counted that many times.
    pub(super) fn with_rows<T>(&self, times: ArrayView1<f64>, work: impl FnOnce(&Rows) -> T) -> T {
        let Labelled { rows, blocks } = self.rows.as_ref().expect("without sums there are rows");
        let weight =
            |row: usize| times.get(blocks[row] as usize).unwrap_or(&0.0) * rows.weight(row);
        work(&rows.reweighted(Array1::from_shape_fn(rows.len(), weight).view()))
    }

    /// The same on the solver's input. `moments` are those for these `times`.
    pub(super) fn with_input<T>(
        &self,
        times: ArrayView1<f64>,
        moments: Option<&Moments>,
        work: impl FnOnce(&mut Input) -> T,
    ) -> T {
        match (self.summed.as_ref().zip(moments), &self.rows) {
            (Some((summed, moments)), None) => work(&mut summed.input(moments)),
            (Some((summed, moments)), Some(_)) => self.with_rows(times, |rows| {
                work(&mut Input::from_summed_rows(rows, moments, &summed.precision))
            }),
            (None, _) => self.with_rows(times, |rows| work(&mut Input::from_source(rows))),
        }
    }
}
