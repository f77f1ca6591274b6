//! Errors as the page gets them, and the parameters whose faults are such errors.

use axum::{
    Json,
    extract::{FromRequestParts, Query},
    http::{StatusCode, Uri, request::Parts},
    response::{IntoResponse, Response},
};
use cenote_format::{Error, ErrorKind, ErrorPlace};
use serde::{Serialize, de::DeserializeOwned};

pub(crate) type Answer<T = Json<serde_json::Value>> = Result<T, Failure>;

#[derive(Debug, Serialize)]
pub(crate) struct Failure {
    #[serde(skip)]
    status: StatusCode,
    kind: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<usize>,
}

impl Failure {
    fn new(status: StatusCode, kind: &'static str, message: impl ToString) -> Self {
        Self { status, kind, message: message.to_string(), offset: None }
    }

    pub(crate) fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub(crate) fn expired() -> Self {
        Self::new(StatusCode::GONE, "expired", "the result is no longer held; run its query again")
    }

    /// An error of this query, with the place that starts its message as an offset.
    pub(crate) fn of_query(error: Error, query: &str) -> Self {
        let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref());
        // The engine's advice names a statement that the viewer refuses.
        if source.map(std::io::Error::kind) == Some(std::io::ErrorKind::OutOfMemory) {
            return Self::from(Error::unavailable(
                "a step of the query that cannot spill needs more memory than the limit; raise it, \
                 as in `cenote ui --memory 8GB`",
            ));
        }
        let offset = match error.places().next() {
            Some(&ErrorPlace::Query { line, column }) => offset_of(line, column, query),
            _ => None,
        };
        let places = error.places().skip(usize::from(offset.is_some()));
        let places: String = places.map(|place| format!("{place}: ")).collect();
        let message = places + &error.cause_with(ToString::to_string);
        Self { offset, message, ..Self::from(error) }
    }
}

fn offset_of(line: u64, column: u64, query: &str) -> Option<usize> {
    let before = |number: u64| (number as usize).checked_sub(1);
    // The engine skips a byte order mark.
    let column = before(column)? + usize::from(line == 1 && query.starts_with('\u{feff}'));
    let mut lines = query.split_inclusive('\n');
    let above: usize = lines.by_ref().take(before(line)?).flat_map(str::encode_utf16).count();
    let left = lines.next().unwrap_or_default().chars().take(column).map(char::len_utf16);
    Some(above + left.sum::<usize>())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, kind) = match error.kind() {
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            ErrorKind::InvalidInput => (StatusCode::BAD_REQUEST, "invalid"),
            ErrorKind::Corrupt => (StatusCode::UNPROCESSABLE_ENTITY, "corrupt"),
            ErrorKind::Unsupported => (StatusCode::UNPROCESSABLE_ENTITY, "unsupported"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        };
        Self::new(status, kind, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

/// The fields of a URL's query.
pub(crate) struct Params<T>(pub(crate) T);

pub(crate) fn params<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    let parsed = Query::try_from_uri(uri).map_err(|error| Error::invalid(error.body_text()))?;
    Ok(parsed.0)
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        Ok(Self(params(&parts.uri)?))
    }
}
