//! The last rows of a stream, as a queue of blocks made of two stacks. Each block is merged a fixed
//! number of times however long the window is, and nothing is ever subtracted.

use super::held::{Held, HeldAccumulator};
use crate::Result;
use crate::moments::Moments;

pub struct WindowBlock {
    pub rows: Held,
    pub moments: Moments,
}

pub struct Window {
    length: usize,
    /// The rows in all the blocks.
    held: usize,
    /// Newest first. Each block's moments include those of the newer blocks here.
    leaving: Vec<WindowBlock>,
    /// Oldest first.
    arriving: Vec<WindowBlock>,
    arriving_total: Moments,
}

impl Window {
    pub fn new(length: usize, width: usize) -> Self {
        let arriving_total = Moments::empty(width);
        Self { length, held: 0, leaving: Vec::new(), arriving: Vec::new(), arriving_total }
    }

    pub fn push(&mut self, block: WindowBlock) {
        self.held += block.rows.len();
        self.arriving_total.merge(&block.moments);
        self.arriving.push(block);
    }

    /// Makes the arriving blocks the leaving ones, of which there must be none.
    pub fn turn_over(&mut self) {
        for mut block in self.arriving.drain(..).rev() {
            if let Some(newer) = self.leaving.last() {
                block.moments.merge(&newer.moments);
            }
            self.leaving.push(block);
        }
        self.arriving_total = Moments::empty(self.arriving_total.width());
    }

    /// The rows too old to count, when `open` newer ones are not in a block yet.
    fn excess(&self, open: usize) -> usize {
        (self.held + open).saturating_sub(self.length)
    }

    /// Drops the blocks that are wholly too old.
    pub fn expire(&mut self, open: usize) {
        while self.held > 0 && self.excess(open) > 0 {
            match self.leaving.last().map(|oldest| oldest.rows.len()) {
                None => self.turn_over(),
                Some(len) if len > self.excess(open) => break,
                Some(len) => {
                    self.held -= len;
                    self.leaving.pop();
                }
            }
        }
    }

    /// The moments of the window that ends with `open`, after [`Self::expire`].
    pub fn moments(&self, open: &Held, accumulator: &mut HeldAccumulator) -> Result<Moments> {
        let excess = self.excess(open.len());
        let mut moments = accumulator.sum(open, excess.saturating_sub(self.held))?;
        moments.merge(&self.arriving_total);
        let mut whole = &self.leaving[..];
        if let Some((oldest, newer)) = whole.split_last().filter(|_| excess > 0) {
            moments.merge(&accumulator.sum(&oldest.rows, excess)?);
            whole = newer;
        }
        whole.last().inspect(|oldest| moments.merge(&oldest.moments));
        Ok(moments)
    }

    /// The rows of each block, oldest first, and how many of the blocks are leaving.
    pub fn blocks(&self) -> (impl Iterator<Item = &Held>, usize) {
        let blocks = self.leaving.iter().rev().chain(&self.arriving);
        (blocks.map(|block| &block.rows), self.leaving.len())
    }
}
