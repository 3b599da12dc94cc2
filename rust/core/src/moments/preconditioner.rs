//! What a second pass does to the rows, so that their moments keep their digits.

use ndarray::{Array1, Array2};

use crate::kernels::substitute;
use crate::linalg::solve_lower;
use crate::rows::Block;
use crate::runtime::shortcut::Shortcut;

/// From this width on, a library's triangular solve pays for its packing.
const LIBRARY_WIDTH: usize = 320;

/// A change made to each row before it is summed. The steps apply in this order.
#[derive(Clone, Default, Debug)]
pub struct Preconditioner {
    /// Exchange the two halves of the row.
    pub swap_sides: bool,
    /// Multiply by these powers of two, so that squares neither overflow nor vanish.
    pub scale: Option<Array1<f64>>,
    /// `(centre, lower)`: replace the row by `lower⁻¹ (row − centre)`.
    pub whitening: Option<(Array1<f64>, Array2<f64>)>,
}

impl Preconditioner {
    pub fn is_identity(&self) -> bool {
        !self.swap_sides && self.scale.is_none() && self.whitening.is_none()
    }

    pub(super) fn apply(&self, block: &mut Block) {
        if self.swap_sides {
            for row in 0..block.len {
                let row = block.values.row_mut(row);
                row.rotate_left(row.len() / 2);
            }
        }
        if let Some(scale) = &self.scale {
            block.view_mut().zip_mut_with(scale, |value, scale| *value *= scale);
        }
        let Some((centre, lower)) = &self.whitening else { return };
        match centre
            .as_slice()
            .zip(lower.as_slice())
            .filter(|_| Shortcut::Substitution.is_on() && centre.len() < LIBRARY_WIDTH)
        {
            Some((centre, lower)) => substitute(&mut block.values, block.len, centre, lower),
            None => {
                block.view_mut().zip_mut_with(centre, |value, centre| *value -= centre);
                solve_lower(lower, block.view_mut().reversed_axes());
            }
        }
    }
}
