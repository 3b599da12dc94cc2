//! The rearrangements of rows that leave a null hypothesis unchanged.

use ndarray::ArrayView2;

use super::{below, generator};

/// Consecutive rows that form `units` interchangeable units of `size` rows each.
#[derive(Clone, Copy, Debug)]
pub struct Class {
    pub units: usize,
    pub size: usize,
}

/// A family of rearrangements. Classes cover the rows in order.
pub enum Shuffles<'a> {
    /// Units move within their class: anywhere, or with `shift` all by one distance, circularly.
    Random { classes: Vec<Class>, shift: bool, wanted: usize, seed: u64 },
    /// A row for each resample.
    Given(ArrayView2<'a, usize>),
}

impl Shuffles<'_> {
    pub(super) fn cover(&self, rows: usize) -> bool {
        match self {
            Self::Random { classes, .. } => {
                classes.iter().map(|class| class.units * class.size).sum::<usize>() == rows
            }
            Self::Given(orders) => orders.ncols() == rows && orders.iter().all(|&row| row < rows),
        }
    }

    /// The number of distinct shifts of a single series, if there are no more than were asked for.
    fn every_shift(&self) -> Option<usize> {
        let Self::Random { classes, shift: true, wanted, .. } = self else { return None };
        let [series] = classes[..] else { return None };
        Some(series.units.saturating_sub(1)).filter(|shifts| shifts <= wanted)
    }

    /// How many rearrangements are made.
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Random { wanted, .. } => self.every_shift().unwrap_or(*wanted),
            Self::Given(orders) => orders.nrows(),
        }
    }

    /// Writes the row that comes to each place in resample `index`. Number 0 moves nothing.
    pub(super) fn draw(&self, index: usize, order: &mut [usize]) {
        order.iter_mut().enumerate().for_each(|(row, source)| *source = row);
        let (classes, shift, mut random) = match self {
            _ if index == 0 => return,
            Self::Given(orders) => {
                return order
                    .iter_mut()
                    .zip(orders.row(index - 1))
                    .for_each(|(to, row)| *to = *row);
            }
            Self::Random { classes, shift, seed, .. } => (classes, *shift, generator(*seed, index)),
        };
        let mut start = 0;
        for &Class { units, size } in classes {
            let rows = &mut order[start..start + units * size];
            start += rows.len();
            if shift {
                // Short shifts keep some real association, but leaving them out breaks the level.
                let distance =
                    self.every_shift().map_or_else(|| below(&mut random, units), |_| index);
                rows.rotate_left(distance * size);
            } else if size == 1 {
                (1..units).for_each(|last| rows.swap(last, below(&mut random, last + 1)));
            } else {
                for last in 1..units {
                    let other = below(&mut random, last + 1);
                    (0..size).for_each(|row| rows.swap(last * size + row, other * size + row));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_stay_whole_and_inside_their_class() {
        let classes = vec![Class { units: 5, size: 1 }, Class { units: 4, size: 3 }];
        let shuffles = Shuffles::Random { classes, shift: false, wanted: 20, seed: 1 };
        let mut order = [0; 17];
        for index in 0..20 {
            shuffles.draw(index, &mut order);
            assert!(order[..5].iter().all(|&row| row < 5));
            for rows in order[5..].chunks(3) {
                assert_eq!(((rows[0] - 5) % 3, rows[2] - rows[0]), (0, 2));
            }
            order.sort_unstable();
            assert!(order.into_iter().eq(0..17));
        }
    }
}
