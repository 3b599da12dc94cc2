//! What can go wrong. Each message gives the place, the cause and the remedy.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The input has no answer.
    #[error("{0}")]
    Invalid(String),
    /// These members of a stack have no answer, in ascending order; `cause` is the first one's.
    #[error("{cause}")]
    Members { indices: Vec<usize>, cause: String },
    /// The work needs more memory than the process can have.
    #[error("{0}")]
    OutOfMemory(String),
    /// The host asked the work to stop (see [`crate::threads::set_interrupt_check`]).
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds. A comparison with NaN never holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)*));
        }
    };
}
