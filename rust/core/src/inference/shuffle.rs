//! The rearrangements of rows that leave a null hypothesis unchanged.

use rand::RngExt;

use super::{below, generator};

/// Consecutive rows that form `units` interchangeable units of `size` rows each.
#[derive(Clone, Copy, Debug)]
pub struct Class {
    pub units: usize,
    pub size: usize,
    /// Whether each unit also gets a random sign.
    pub flip: bool,
}

/// How units move within their class.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Movement {
    Permute,
    /// Circularly, by a random distance.
    Shift,
    Stay,
}

/// A family of rearrangements. The classes cover the rows in order.
pub struct Shuffles {
    pub classes: Vec<Class>,
    pub movement: Movement,
    pub wanted: usize,
    pub seed: u64,
}

/// Row `i` of a rearranged table is `signs[i]` times row `sources[i]` of the original.
pub(super) struct Arrangement {
    pub sources: Vec<usize>,
    pub signs: Vec<f64>,
    units: Vec<usize>,
}

impl Arrangement {
    pub fn identity(rows: usize) -> Self {
        Self { sources: (0..rows).collect(), signs: vec![1.0; rows], units: Vec::new() }
    }
}

impl Shuffles {
    pub fn rows(&self) -> usize {
        self.classes.iter().map(|class| class.units * class.size).sum()
    }

    pub fn flips(&self) -> bool {
        self.classes.iter().any(|class| class.flip)
    }

    /// The number of distinct shifts of a single series, if there are no more than were asked for.
    fn every_shift(&self) -> Option<usize> {
        match self.classes[..] {
            [Class { units, flip: false, .. }] if self.movement == Movement::Shift => {
                Some(units.saturating_sub(1)).filter(|&shifts| shifts <= self.wanted)
            }
            _ => None,
        }
    }

    /// How many rearrangements are made.
    pub fn count(&self) -> usize {
        self.every_shift().unwrap_or(self.wanted)
    }

    /// Writes rearrangement number `index`, which depends on nothing but that and the seed.
    pub(super) fn draw(&self, index: usize, out: &mut Arrangement) {
        let mut random = generator(self.seed, index);
        let mut start = 0;
        for &Class { units, size, flip } in self.classes.iter().filter(|class| class.units > 0) {
            let rows = start..start + units * size;
            let sources = &mut out.sources[rows.clone()];
            let count_from = |sources: &mut [usize], first: usize| {
                sources.iter_mut().zip(first..).for_each(|(source, row)| *source = row);
            };
            match self.movement {
                Movement::Permute => {
                    out.units.clear();
                    out.units.extend((0..units).map(|unit| start + unit * size));
                    (1..units).for_each(|last| out.units.swap(last, below(&mut random, last + 1)));
                    match size {
                        1 => sources.copy_from_slice(&out.units),
                        _ => sources
                            .chunks_mut(size)
                            .zip(&out.units)
                            .for_each(|(unit, &first)| count_from(unit, first)),
                    }
                }
                // Short shifts keep some real association, but leaving them out breaks the level.
                Movement::Shift => {
                    let distance =
                        self.every_shift().map_or_else(|| below(&mut random, units), |_| index + 1);
                    let (early, late) = sources.split_at_mut((units - distance) * size);
                    count_from(early, start + distance * size);
                    count_from(late, start);
                }
                Movement::Stay => count_from(sources, start),
            }
            if flip {
                for units in out.signs[rows.clone()].chunks_mut(64 * size) {
                    let bits: u64 = random.random();
                    let sign = |unit: usize| f64::from_bits(1_f64.to_bits() | bits >> unit << 63);
                    match size {
                        1 => units.iter_mut().enumerate().for_each(|(i, row)| *row = sign(i)),
                        _ => units
                            .chunks_mut(size)
                            .enumerate()
                            .for_each(|(i, rows)| rows.fill(sign(i))),
                    }
                }
            }
            start = rows.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_stay_whole_and_inside_their_class() {
        let classes =
            vec![Class { units: 5, size: 1, flip: false }, Class { units: 4, size: 3, flip: true }];
        let shuffles = Shuffles { classes, movement: Movement::Permute, wanted: 20, seed: 1 };
        let mut drawn = Arrangement::identity(17);
        for index in 0..20 {
            shuffles.draw(index, &mut drawn);
            assert!(drawn.sources[..5].iter().all(|&row| row < 5));
            assert_eq!(drawn.signs[..5], [1.0; 5]);
            for (rows, signs) in drawn.sources[5..].chunks(3).zip(drawn.signs[5..].chunks(3)) {
                assert_eq!(((rows[0] - 5) % 3, rows[2] - rows[0], signs[2]), (0, 2, signs[0]));
            }
            drawn.sources.sort_unstable();
            assert!(drawn.sources.iter().copied().eq(0..17));
        }
    }
}
