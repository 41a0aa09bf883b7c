//! Whether an API key may open consoles. The stock one may not, and a fleet must not ask once for each VSI.

use std::time::Duration;

use super::Link;
use crate::Monotonic;
use crate::cloud::CloudError;

/// How many consoles are tried at once before the first answer.
const FIRST_TRIES: u32 = 4;
/// How many poll intervals pass before a refused key is tried again.
const POLLS_BETWEEN_TRIES: u32 = 10;

pub(super) enum Role {
    Unknown { tries: u32 },
    Granted,
    Missing { error: CloudError, next_try: Monotonic, is_tried: bool },
}

impl Default for Role {
    fn default() -> Self {
        Self::Unknown { tries: 0 }
    }
}

impl Role {
    /// Whether a console may be tried now. If not: what to say of it, and when to ask again.
    pub(super) fn allows(&self, now: Monotonic) -> Result<(), (Link, Monotonic)> {
        match self {
            Self::Unknown { tries: FIRST_TRIES.. } => Err((Link::Opening, now)),
            Self::Missing { error, next_try, is_tried } if *is_tried || now < *next_try => {
                Err((Link::Failed(error.clone()), *next_try))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn begin_try(&mut self) {
        match self {
            Self::Unknown { tries } => *tries += 1,
            Self::Missing { is_tried, .. } => *is_tried = true,
            Self::Granted => {}
        }
    }

    pub(super) fn cancel_try(&mut self) {
        match self {
            Self::Unknown { tries } => *tries = tries.saturating_sub(1),
            Self::Missing { is_tried, .. } => *is_tried = false,
            Self::Granted => {}
        }
    }

    pub(super) fn end_try(&mut self, denial: Option<&CloudError>, now: Monotonic, poll: Duration) {
        let Some(error) = denial else { return *self = Self::Granted };
        if !matches!(self, Self::Missing { .. }) {
            tracing::info!(%error, "the credential may not open serial consoles, so boots are judged without them");
        }
        let next_try = now + poll.saturating_mul(POLLS_BETWEEN_TRIES);
        *self = Self::Missing { error: error.clone(), next_try, is_tried: false };
    }
}
