use axum::http::StatusCode;
use countersign_record::Violation;
use countersign_store as store;

/// Why the server did not do something. No message repeats a value that it was given.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    SignInRefused(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(&'static str),
    #[error("{0}")]
    TooLarge(&'static str),
    #[error("{0}; try again shortly")]
    Busy(&'static str),
    #[error(
        "this tenant's log is behind a checkpoint that was already signed, so it takes and signs nothing. If the \
         database was restored, an administrator runs `countersign generation start`; see the server's page /manual/runbook.md"
    )]
    Halted,
    #[error("this server is stopping; try again, and another will answer")]
    Draining,
    #[error("the stored {0} is damaged; run a verification, and see the server's page /manual/runbook.md")]
    Damaged(&'static str),
    #[error("the mirror's file {0} is damaged or missing; see the server's page /manual/backup.md")]
    DamagedMirror(String),
    #[error("the database is unavailable ({0}); try again shortly")]
    Database(String),
    #[error("the mirror is unavailable ({0}); try again shortly")]
    Mirror(String),
    #[error("the sign-in provider {0}")]
    Provider(String),
    #[error("{0}")]
    Setup(String),
}

impl Error {
    /// [`Error::Mirror`] for callers, who are not told its cause.
    pub(crate) const MIRROR_IS_DOWN: &str =
        "the server cannot reach its mirror, where it must record this; try again once that is back";

    pub(crate) fn suspended() -> Error {
        Error::Forbidden("this tenant is suspended; ask whoever operates the server".into())
    }

    pub(crate) fn revoked() -> Error {
        Error::Forbidden(
            "this host has been revoked; to join again, enrol with a new token in a new state folder".into(),
        )
    }

    /// The status, and what a caller may be told.
    pub(crate) fn for_caller(&self) -> (StatusCode, String) {
        let status = match self {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Unauthenticated(_) | Error::SignInRefused(_) => StatusCode::UNAUTHORIZED,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) | Error::Halted | Error::Damaged(_) | Error::DamagedMirror(_) => {
                StatusCode::CONFLICT
            }
            Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Provider(_) | Error::Draining => StatusCode::SERVICE_UNAVAILABLE,
            Error::Database(_) | Error::Mirror(_) | Error::Setup(_) => {
                // The cause names the operator's machines, and is no tenant's business.
                tracing::warn!("a request failed: {self}");
                let detail = match self {
                    Error::Mirror(_) => Error::MIRROR_IS_DOWN,
                    _ => "the server cannot reach its storage; try again shortly",
                };
                return (StatusCode::SERVICE_UNAVAILABLE, detail.into());
            }
        };
        (status, self.to_string())
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Error {
        match error {
            store::Error::Database(cause) => Error::Database(cause),
            store::Error::Damaged(what) => Error::Damaged(what),
            store::Error::Busy(why) => Error::Busy(why),
            store::Error::Setup(cause) => Error::Setup(cause),
        }
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Error {
        Error::Invalid(violation.to_string())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_is_not_told_where_the_storage_is() {
        for error in [Error::Database, Error::Mirror, Error::Setup].map(|kind| kind("db.internal".into())) {
            let (status, detail) = error.for_caller();
            assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
            assert!(!detail.contains("db.internal"), "{detail}");
        }
    }
}
