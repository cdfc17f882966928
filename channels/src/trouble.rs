use std::time::Duration;

use nightjar_outbox::SendError;
use nightjar_store::text::root_cause;

/// The delay outlasts a restart, so a wrong one must not close a channel for good.
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// Why a call or a connection failed. It holds no secret and no address.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The platform refused the credentials, and only the owner can mend that.
    #[error("{0}")]
    Login(String),
    /// The request never left.
    #[error("no connection: {0}")]
    Unreachable(String),
    #[error("the platform asks for fewer requests")]
    Limited(Option<Duration>),
    #[error("{0}")]
    Refused(String),
    /// The request may have had its effect.
    #[error("{0}")]
    Unanswered(String),
    #[error("the connection went silent")]
    Deaf,
    #[error("the platform closed the connection")]
    Closed,
    #[error(transparent)]
    Store(#[from] nightjar_store::Error),
}

impl Trouble {
    pub(crate) fn limited(seconds: Option<f64>) -> Self {
        let delay = |seconds: f64| Duration::try_from_secs_f64(seconds.min(LONGEST_DELAY.as_secs_f64())).ok();
        Self::Limited(seconds.and_then(delay))
    }

    pub(crate) fn unreadable() -> Self {
        Self::Unanswered("its answer cannot be read".into())
    }

    /// For a step that shows the owner nothing, and so can be repeated whatever became of it.
    pub(crate) fn harmless(self) -> Self {
        match self {
            Self::Unanswered(why) => Self::Unreachable(why),
            other => other,
        }
    }
}

impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        let never_left = error.is_connect() || error.is_builder();
        let why = root_cause(&error.without_url());
        if never_left { Self::Unreachable(why) } else { Self::Unanswered(why) }
    }
}

impl From<Trouble> for SendError {
    fn from(trouble: Trouble) -> Self {
        let why = trouble.to_string();
        match trouble {
            Trouble::Login(_) | Trouble::Unreachable(_) => Self::NotSent { why, retry_after: None },
            Trouble::Limited(retry_after) => Self::NotSent { why, retry_after },
            Trouble::Refused(_) => Self::Refused(why),
            Trouble::Unanswered(_) | Trouble::Deaf | Trouble::Closed | Trouble::Store(_) => Self::Unknown(why),
        }
    }
}
