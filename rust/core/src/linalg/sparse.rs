//! A small sparse matrix, and its product with itself.

use ndarray::ArrayViewMut2;

/// Lists of entries, one after another: the rows of a sparse matrix. It holds under 2³² entries.
pub struct Entries {
    starts: Vec<usize>,
    /// Ascending within each list.
    places: Vec<u32>,
    values: Vec<f64>,
}

impl Default for Entries {
    fn default() -> Self {
        Self { starts: vec![0], places: Vec::new(), values: Vec::new() }
    }
}

impl Entries {
    pub fn clear(&mut self) {
        self.starts.truncate(1);
        self.places.clear();
        self.values.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, place: usize, value: f64) {
        self.places.push(place as u32);
        self.values.push(value);
    }

    #[inline(always)]
    pub fn end_list(&mut self) {
        self.starts.push(self.places.len());
    }

    pub fn lists(&self) -> impl Iterator<Item = List<'_>> {
        self.starts.windows(2).map(|ends| List {
            places: &self.places[ends[0]..ends[1]],
            values: &self.values[ends[0]..ends[1]],
        })
    }

    /// Multiplies each list by its factor.
    pub fn scale(&mut self, factors: impl Iterator<Item = f64>) {
        for (ends, factor) in self.starts.windows(2).zip(factors) {
            self.values[ends[0]..ends[1]].iter_mut().for_each(|value| *value *= factor);
        }
    }

    /// A counting sort by place. It gives where each place's entries start, and `note(list, entry)`
    /// for each.
    fn by_place<T: Default + Clone>(
        &self,
        width: usize,
        note: impl Fn(usize, usize) -> T,
    ) -> (Vec<usize>, Vec<T>) {
        let mut starts = vec![0; width + 1];
        self.places.iter().for_each(|&place| starts[place as usize + 1] += 1);
        (0..width).for_each(|place| starts[place + 1] += starts[place]);
        let (mut next, mut notes) = (starts.clone(), vec![T::default(); self.places.len()]);
        for (list, ends) in self.starts.windows(2).enumerate() {
            for entry in ends[0]..ends[1] {
                let next = &mut next[self.places[entry] as usize];
                notes[*next] = note(list, entry);
                *next += 1;
            }
        }
        (starts, notes)
    }

    pub fn transposed(&self, width: usize) -> Self {
        let (starts, entries) = self.by_place(width, |list, at| (list as u32, self.values[at]));
        let (places, values) = entries.into_iter().unzip();
        Self { starts, places, values }
    }

    /// Adds each list's outer product with itself to the lower triangle of the row-major `out`. It
    /// finishes one row of `out` at a time, which stays in cache (Gustavson's order).
    pub fn add_outer_products(&self, mut out: ArrayViewMut2<f64>) {
        let note = |list: usize, entry: usize| [self.starts[list] as u32, entry as u32];
        let (starts, heads) = self.by_place(out.nrows(), note);
        for (sums, ends) in out.outer_iter_mut().zip(starts.windows(2)) {
            let sums = sums.into_slice().expect("row-major");
            for &[first, last] in &heads[ends[0]..ends[1]] {
                let (head, own) = (first as usize..last as usize + 1, self.values[last as usize]);
                for (&place, value) in self.places[head.clone()].iter().zip(&self.values[head]) {
                    sums[place as usize] += own * value;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct List<'a> {
    places: &'a [u32],
    values: &'a [f64],
}

impl List<'_> {
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        self.places.iter().zip(self.values).map(|(&place, &value)| (place as usize, value))
    }
}
