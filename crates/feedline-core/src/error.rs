//! The error type of every feedline crate.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, named for what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call is wrong.
    Argument,
    /// An index is past the end.
    OutOfRange,
    /// There is no such file, object or bucket.
    NotFound,
    /// There is a file or a bucket of that name already.
    Exists,
    /// The credentials are missing or not good enough.
    Access,
    /// The store does not answer. Trying again later may help.
    Unavailable,
    /// The store refused or failed in some other way, or the data changed while it was open.
    Storage,
    /// A shard or a sample is damaged.
    Data,
    /// A sample lacks the member that a field asks for.
    MissingField,
    /// A saved state does not fit this loader.
    State,
    /// The work was cancelled, or its object closed or left behind by a fork.
    Closed,
    /// A fault in feedline itself.
    Internal,
}

/// The message names the place and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl ErrorKind {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), cause: None }
    }

    /// An error that reads `place: problem`.
    pub fn at(self, place: impl Display, problem: impl Display) -> Error {
        self.error(format!("{place}: {problem}"))
    }
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// This error with another message.
    #[doc(hidden)]
    pub fn reworded(&self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self.clone() }
    }

    /// Carries what a caller's own code failed with, so that the bindings can raise from it.
    #[doc(hidden)]
    pub fn caused_by(self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { cause: Some(Arc::new(cause)), ..self }
    }

    /// The cause that [`Self::caused_by`] attached, if it is a `T`.
    #[doc(hidden)]
    pub fn reason<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.cause.as_deref()?.downcast_ref()
    }

    /// Converts an I/O error at `place`, and adds the remedy. One of our errors inside it is unwrapped.
    #[doc(hidden)]
    pub fn io(place: impl Display, error: &io::Error) -> Self {
        if let Some(ours) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return ours.clone();
        }
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound
                .at(place, "there is no such file. Check the path, and any range in braces"),
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ErrorKind::Access
                .at(place, format!("{error}. Check the permissions of the file and its folders")),
            _ => ErrorKind::Storage.at(place, format!("{error}. Check the disk and its free space")),
        }
    }

    /// Runs `work`, and turns a panic into an error.
    #[doc(hidden)]
    pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(ErrorKind::Internal
                .error(format!("feedline hit a bug: {}. Please report it", text.unwrap_or("a panic"))))
        })
    }

    /// The error for a file or an object that was replaced while it was open.
    #[doc(hidden)]
    pub fn changed(place: impl Display) -> Self {
        ErrorKind::Storage.at(place, "it changed after it was opened. Open it again")
    }
}

/// Why a member could not be read or decoded. `?` makes one from a `String` or from an [`Error`].
#[derive(Debug)]
pub enum DecodeError {
    /// The sample is bad, and may be skipped. The engine puts the shard, key and member before this text.
    BadSample(String),
    /// An error that names its place already, which is passed on as it is.
    Other(Error),
}

impl From<String> for DecodeError {
    fn from(problem: String) -> Self {
        Self::BadSample(problem)
    }
}

impl From<&str> for DecodeError {
    fn from(problem: &str) -> Self {
        Self::BadSample(problem.into())
    }
}

impl From<Error> for DecodeError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Escapes the control characters in a name from an archive or a bucket, so that it is safe to show in a terminal.
pub fn printable(name: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in name.as_ref().utf8_chunks() {
        for letter in chunk.valid().chars() {
            // These break a line, or reverse the text that follows.
            let is_layout = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if letter.is_control() || is_layout {
                text.extend(letter.escape_default())
            } else {
                text.push(letter)
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
