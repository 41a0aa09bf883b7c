//! The creates that IBM Cloud has refused, so that a large fleet does not repeat them all. It makes no request.

use std::collections::HashMap;
use std::hash::BuildHasher as _;
use std::time::Duration;

use serde_json::Value;

use super::catalog::MISS_TTL;
use crate::Monotonic;
use crate::cloud::CloudError;

/// Once so many creates have been refused within [`WINDOW`], the repeats of others are not sent.
const MAX_IN_WINDOW: usize = 16;
/// Shorter than a Machine's pause between attempts, so that some of each round are sent.
const WINDOW: Duration = Duration::from_secs(10);
/// Each is sent at least this often, as its cause may not be that of the others.
const MAX_HOLD: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Refusals {
    by_request: HashMap<u64, (CloudError, Monotonic)>,
    lookups_refreshed: Option<Monotonic>,
}

impl Refusals {
    /// The answer that this very request got last, if it is not to be sent now.
    pub(super) fn cached_error(&self, request: &Value, now: Monotonic) -> Option<CloudError> {
        let (error, refused) = self.by_request.get(&self.key(request))?;
        let recent = self.by_request.values().filter(|(_, refused)| now.since(*refused) < WINDOW).count();
        (recent >= MAX_IN_WINDOW && now.since(*refused) < MAX_HOLD).then(|| error.clone())
    }

    pub(super) fn refused(&mut self, request: &Value, error: CloudError, now: Monotonic) {
        self.by_request.retain(|_, (_, refused)| now.since(*refused) < MAX_HOLD);
        self.by_request.insert(self.key(request), (error, now));
    }

    /// A repeat that works suggests that the cause has gone for the others too.
    pub(super) fn accepted(&mut self, request: &Value) {
        if self.by_request.contains_key(&self.key(request)) {
            self.by_request.clear();
        }
    }

    /// Whether to drop the look-ups after a refusal. The refusals of a few seconds share one new set.
    pub(super) fn should_refresh_lookups(&mut self, now: Monotonic) -> bool {
        let is_due = self.lookups_refreshed.is_none_or(|last| now.since(last) >= MISS_TTL);
        if is_due {
            self.lookups_refreshed = Some(now);
        }
        is_due
    }

    /// A request holds the user data, so it is not kept.
    fn key(&self, request: &Value) -> u64 {
        self.by_request.hasher().hash_one(request)
    }
}
