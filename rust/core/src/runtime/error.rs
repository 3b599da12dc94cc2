//! What can go wrong. Each message gives the place, the cause and the remedy.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The input has no answer.
    #[error("{0}")]
    Invalid(String),
    /// The input would have an answer if it had more rows.
    #[error("{0}")]
    TooFewRows(String),
    /// A given matrix is the covariance of no data. `flaw` reads on from the matrix's name.
    #[error("matrix {flaw}; {remedy}")]
    NotCovariance { flaw: String, remedy: &'static str },
    /// A route cannot keep the accuracy promise. Users see this only if no other route is left.
    #[error("the columns are too nearly dependent to resolve ({0:?}); set epsilon or shrinkage")]
    Unresolved(Obstacle),
    /// These members of a stack have no answer, in ascending order; `cause` is the first one's.
    #[error("{cause}")]
    Members { indices: Vec<usize>, cause: Box<Error> },
    /// The work needs more memory than the process can have.
    #[error("{0}")]
    OutOfMemory(String),
    /// The host asked the work to stop.
    #[error("interrupted")]
    Interrupted,
}

/// Why a route gave up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Obstacle {
    /// Some combination of a view's columns hardly varies.
    NearlyDependent,
    /// Some direction may be nothing but rounding error.
    NearRounding,
    /// The confounds are nearly dependent, or explain nearly all of some column.
    StrongConfounds,
    /// 1 − r² would lose too many digits by subtraction.
    NearlyExactPair,
    /// With shrinkage, some pair's scores hardly vary.
    FaintPair,
    /// The lane-wise solver met one of the above, or invalid input.
    UnsoundLane,
}

impl Error {
    /// Whether the input is at fault, and not the machine or the user's impatience.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::OutOfMemory(_) | Self::Interrupted)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an error, by default an [`Error::Invalid`], unless the condition holds. A comparison with
/// NaN never holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, else $kind:ident, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$kind(format!($($message)*)));
        }
    };
    ($condition:expr, $($message:tt)*) => {
        $crate::require!($condition, else Invalid, $($message)*)
    };
}
