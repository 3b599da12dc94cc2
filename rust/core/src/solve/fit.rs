//! The way from any input to its pairs.

use super::lanes::single;
use super::{Answer, pairs};
use crate::moments::Source;
use crate::rows::Rows;
use crate::runtime::threads;
use crate::whiten::{Choice, Input, Options, Route, WhitenedViews};
use crate::{Result, require};

/// The pairs of some rows. Reads them once, or twice where the accuracy promise needs that.
pub fn fit<A: Answer>(source: &dyn Source, options: &Options) -> Result<A> {
    solve(&mut Input::from_source(source), options)
}

/// The pairs of rows, of moments or of a covariance.
pub fn solve<A: Answer>(input: &mut Input, options: &Options) -> Result<A> {
    let views = input.layout.view_count();
    require!(views == 2, "pairs need two views, x and y, but there are {views}");
    options.check(input.layout)?;
    let first = Choice::first(input, options, single::suits(input.layout, options));
    first.follow(input, options, |choice, input| {
        if choice.route == Route::Lanes {
            return single::solve(input, options, choice);
        }
        on_whitened_views(choice, input, options, pairs::solve)
    })
}

/// Whitens the views on this route and solves them, in a way that Ctrl-C can stop.
pub(super) fn on_whitened_views<T: Send + 'static>(
    choice: Choice,
    input: &mut Input,
    options: &Options,
    solver: fn(WhitenedViews, &Options, Choice, Option<&Rows>) -> Result<T>,
) -> Result<T> {
    let whitened = choice.whiten(input, options)?;
    if whitened.need_rows() {
        return solver(whitened, options, choice, input.rows_in_memory());
    }
    let options = options.clone();
    let flops = solver_flops(whitened.views.iter().map(|view| view.columns.mean.len()).sum());
    threads::abandonable(flops, move || solver(whitened, &options, choice, None))
}

/// The work of solving one covariance.
pub fn solver_flops(width: usize) -> f64 {
    4.0 * (width as f64 + 4.0).powi(3)
}
