//! The one error type of every Cenote crate.

use std::{fmt, io, sync::Arc};

use crate::RowId;

/// A result whose error is Cenote's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A dataset, column, row, branch, tag, commit or file does not exist.
    NotFound,
    /// The request or its data is wrong, and will be wrong again.
    InvalidInput,
    /// Another writer changed the same thing. Nothing was committed.
    Conflict,
    /// Stored bytes are damaged or missing.
    Corrupt,
    /// This build, or this store, cannot do that.
    Unsupported,
    /// The store failed, is full or refused access. Nothing was committed.
    Unavailable,
    /// A commit was sent and never answered: it may or may not have landed.
    OutcomeUnknown,
}

/// Where a failure is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorPlace {
    /// A column, by its name.
    Column(String),
    /// A row of a batch, a file or a result, counted from 0.
    Row(u64),
    /// A stored row.
    RowId(RowId),
    /// A file or a stored object, by its path or URL.
    Object(String),
    /// A stored object that is corrupt, by its path or URL.
    Damaged(String),
    /// A character of a query.
    Query {
        /// Its line, counted from 1.
        line: u64,
        /// Its place in the line, counted from 1.
        column: u64,
    },
    /// Any other place, in words.
    Other(String),
}

impl fmt::Display for ErrorPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => write!(f, "column {name:?}"),
            Self::Row(number) => write!(f, "row {number}"),
            Self::RowId(id) => write!(f, "the row with _id {id}"),
            Self::Query { line, column } => write!(f, "line {line}, column {column}"),
            Self::Damaged(object) => write!(f, "{object} is corrupt"),
            Self::Object(text) | Self::Other(text) => f.write_str(text),
        }
    }
}

/// An option that a message names. Each interface spells it in its own way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// Its name in Rust and Python, as in `on_error`.
    pub name: String,
    /// The value to give it, if the message has one.
    pub value: Option<String>,
}

impl Setting {
    /// The option of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), value: None }
    }

    /// The same option with a value.
    #[must_use]
    pub fn set_to(self, value: impl fmt::Display) -> Self {
        Self { value: Some(value.to_string()), ..self }
    }
}

/// As the command spells it: `--on-error skip`.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{}", self.name.replace('_', "-"))?;
        self.value.iter().try_for_each(|value| write!(f, " {value}"))
    }
}

/// A failure, with its [`ErrorKind`], where it is, and a message that is complete without its source.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// The innermost first.
    places: Vec<ErrorPlace>,
    /// The message, without its places and settings.
    text: String,
    /// Each with the byte of `text` before which it stands.
    settings: Vec<(usize, Setting)>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let text = message.into();
        Self(Box::new(Details {
            kind,
            places: Vec::new(),
            text,
            settings: Vec::new(),
            source: None,
        }))
    }

    /// An [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An [`ErrorKind::InvalidInput`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An [`ErrorKind::Conflict`].
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// An [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where it is, from the outermost place to the innermost.
    pub fn places(&self) -> impl Iterator<Item = &ErrorPlace> {
        self.0.places.iter().rev()
    }

    /// The column that it is in.
    pub fn column(&self) -> Option<&str> {
        self.places().find_map(|place| match place {
            ErrorPlace::Column(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The row that it is in, counted from 0 in a batch, a file or a result.
    pub fn row(&self) -> Option<u64> {
        self.places().find_map(|place| match place {
            ErrorPlace::Row(number) => Some(*number),
            _ => None,
        })
    }

    /// The file or the stored object that it is in.
    pub fn object(&self) -> Option<&str> {
        self.places().find_map(|place| match place {
            ErrorPlace::Object(name) | ErrorPlace::Damaged(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The options that its message names.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.0.settings.iter().map(|(_, setting)| setting)
    }

    /// Its message without its places, with each option as `spell` gives it.
    pub fn cause_with(&self, spell: impl Fn(&Setting) -> String) -> String {
        let mut cause = self.0.text.clone();
        for (at, setting) in self.0.settings.iter().rev() {
            cause.insert_str(*at, &spell(setting));
        }
        cause
    }

    /// Its whole message, with each option as `spell` gives it.
    pub fn message_with(&self, spell: impl Fn(&Setting) -> String) -> String {
        let places: String = self.places().map(|place| format!("{place}: ")).collect();
        places + &self.cause_with(spell)
    }

    /// Chains the cause, for callers that want to downcast it.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// The same failure as another kind.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Goes on with the message.
    #[must_use]
    pub fn and_text(mut self, text: impl AsRef<str>) -> Self {
        self.0.text.push_str(text.as_ref());
        self
    }

    /// Goes on with the message by naming an option.
    #[must_use]
    pub fn and_setting(mut self, setting: Setting) -> Self {
        self.0.settings.push((self.0.text.len(), setting));
        self
    }

    /// Puts a place before the message.
    #[must_use]
    pub fn at(mut self, place: ErrorPlace) -> Self {
        self.0.places.push(place);
        self
    }

    /// Puts a column before the message.
    #[must_use]
    pub fn in_column(self, name: &str) -> Self {
        self.at(ErrorPlace::Column(name.to_owned()))
    }

    /// Puts a place that no [`ErrorPlace`] but `Other` fits before the message.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        self.at(ErrorPlace::Other(place.to_string()))
    }

    /// Replaces or removes the row that the message starts with, for a caller that knows it by
    /// another number or name.
    #[must_use]
    pub fn map_row(mut self, rename: impl FnOnce(u64) -> Option<ErrorPlace>) -> Self {
        if let Some(&ErrorPlace::Row(number)) = self.0.places.last() {
            self.0.places.pop();
            self.0.places.extend(rename(number));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message_with(Setting::to_string))
    }
}

// `fn main() -> Result` prints this form, so it is kept readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound => ErrorKind::NotFound,
            Io::InvalidInput | Io::InvalidData | Io::NotADirectory | Io::IsADirectory => {
                ErrorKind::InvalidInput
            }
            Io::AlreadyExists => ErrorKind::Conflict,
            Io::UnexpectedEof => ErrorKind::Corrupt,
            Io::Unsupported => ErrorKind::Unsupported,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string()).with_source(error)
    }
}

/// [`Error::within`] for results.
#[doc(hidden)]
pub trait Context<T> {
    /// Names the place of a failure. `place` runs only if there is one.
    fn within<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T>;

    /// [`Error::at`] for results.
    fn at(self, place: impl FnOnce() -> ErrorPlace) -> Result<T>;

    /// [`Error::in_column`] for results.
    fn in_column(self, name: &str) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn within<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().within(place()))
    }

    fn at(self, place: impl FnOnce() -> ErrorPlace) -> Result<T> {
        self.map_err(|error| error.into().at(place()))
    }

    fn in_column(self, name: &str) -> Result<T> {
        self.map_err(|error| error.into().in_column(name))
    }
}
