//! The crate's error type. Messages are shown to Python users unchanged.

/// The cause of a failed call.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Invalid input, an invalid parameter or a corrupt model.
    #[error("{0}")]
    Invalid(String),
    /// The progress callback cancelled the call.
    #[error("interrupted")]
    Interrupted,
    /// An operating system error.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
