//! Whether a 401 is worth a new token. The token is shared, so one service that refuses them all must not discard each.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Monotonic;

/// The likely cause of a 401.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Unauthorized {
    Token,
    Permission,
}

/// Until when one service's 401s are believed, because a new token was refused too.
#[derive(Default)]
pub(super) struct Renewals(Mutex<HashMap<Unauthorized, Monotonic>>);

impl Renewals {
    pub(super) fn may_help(&self, cause: Unauthorized, now: Monotonic) -> bool {
        self.0.lock().get(&cause).is_none_or(|until| now >= *until)
    }

    pub(super) fn was_futile(&self, cause: Unauthorized, now: Monotonic) {
        let hold_off = match cause {
            Unauthorized::Token => Duration::from_secs(10),
            // A role takes a person to grant, and then holds for the token that we have.
            Unauthorized::Permission => Duration::from_secs(15 * 60),
        };
        self.0.lock().insert(cause, now + hold_off);
    }
}
