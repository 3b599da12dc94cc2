//! The choice of route, and what to try when one cannot keep the accuracy promise.

use super::input::Input;
use super::options::{Options, Route};
use super::variables::Variables;
use super::views::WhitenedViews;
use super::{from_moments, from_roots};
use crate::runtime::error::Obstacle;
use crate::runtime::shortcut::Shortcut;
use crate::{Error, Result};

/// Up to this many columns, the memory that a covariance takes does not matter.
const SMALL_SQUARE: usize = 1024;

/// A route, and why it is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub route: Route,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// [`Options::route`] names it.
    Forced,
    Quickest,
    PrincipalComponents,
    MoreColumnsThanRows,
    /// The route before it met this.
    After(Obstacle),
}

impl Choice {
    /// The first to try. `tiny` says whether the solver could use [`Route::Lanes`].
    pub fn first(input: &Input, options: &Options, tiny: bool) -> Self {
        let (route, reason) = match options.route {
            Some(route) => (route, Reason::Forced),
            None if is_wide(input, options) => (Route::Wide, Reason::MoreColumnsThanRows),
            None if options.has_pca() => (Route::Eigenvalues, Reason::PrincipalComponents),
            None if tiny => (Route::Lanes, Reason::Quickest),
            None => (Route::Cholesky, Reason::Quickest),
        };
        Self { route, reason }
    }

    fn after(self, obstacle: Obstacle, input: &Input, options: &Options) -> Option<Self> {
        // Eigenvalues help only to drop directions, which without `epsilon` the rows must decide.
        let may_drop = options.epsilon.is_some() || options.has_pca() || !input.has_rows();
        let route = match self.route {
            Route::Lanes => Route::Cholesky,
            Route::Cholesky if may_drop && obstacle == Obstacle::NearlyDependent => {
                Route::Eigenvalues
            }
            Route::Cholesky | Route::Eigenvalues => Route::SquareRoot,
            Route::SquareRoot | Route::Wide => return None,
        };
        Some(Self { route, reason: Reason::After(obstacle) })
    }

    /// Makes the `attempt` on this route, and on later ones for as long as it is unresolved.
    pub fn follow<T>(
        mut self,
        input: &mut Input,
        options: &Options,
        mut attempt: impl FnMut(Self, &mut Input) -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt(self, input) {
                Err(Error::Unresolved(obstacle)) => {
                    self =
                        self.after(obstacle, input, options).ok_or(Error::Unresolved(obstacle))?;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn whiten(self, input: &mut Input, options: &Options) -> Result<WhitenedViews> {
        match (self.route, input.rows_in_memory()) {
            (Route::Lanes | Route::Cholesky, _) => from_moments::by_cholesky(input, options),
            (Route::Eigenvalues, _) => from_moments::by_eigenvalues(input, options),
            (Route::Wide, Some(rows)) => from_roots::by_columns(rows, options),
            (Route::SquareRoot | Route::Wide, _) => from_roots::by_square_root(input, options),
        }
    }

    /// For a solver that chooses among the variables, or pools them, before it whitens them.
    pub fn variables(self, input: &mut Input, options: &Options) -> Result<Variables> {
        match (self.route, input.rows_in_memory()) {
            (Route::Wide, Some(rows)) => Variables::by_columns(rows, options),
            (Route::SquareRoot | Route::Wide, _) => Variables::by_square_root(input, options),
            // Whitening them all shows whether one pass was enough.
            _ => Variables::from_one_pass(self.whiten(input, options)?),
        }
    }
}

fn is_wide(input: &Input, options: &Options) -> bool {
    let Some(rows) = input.rows_in_memory() else { return false };
    let (layout, len) = (input.layout, rows.len());
    // A reversible fit pools each row with its time reversal.
    if layout.view_widths().all(|width| width <= if options.reversible { 2 * len } else { len }) {
        return false;
    }
    // With a ridge on every view, a Cholesky factor of somewhat more columns than rows is quicker
    // than the Gram matrix's eigenvectors.
    let ridged = (0..layout.view_count()).all(|view| options.view(view).ridge() >= 0.01);
    let nearly_square = layout.views_width() <= (2 * len).min(SMALL_SQUARE);
    !(Shortcut::NearlySquare.is_on() && ridged && nearly_square && options.epsilon.is_none())
}
