//! How fast one endpoint may be called. IBM publishes no limit, so it is learnt from 429s.

use std::collections::VecDeque;
use std::time::Duration;

use super::shared::within;
use crate::Monotonic;

const SECOND: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Pacing ends once nothing has been refused for this long.
const RESET_AFTER: Duration = Duration::from_secs(120);
/// In calls a second. A 429 that comes while we are nearly idle says little about the limit, so this much is assumed.
const MIN_ESTIMATE: f64 = 10.0;
const MIN_RATE: f64 = 1.0;

/// Unlimited until a call is refused; then a pause, and evenly spaced calls at a rate that rises slowly.
#[derive(Default)]
pub(super) struct RateLimit {
    /// When the accepted calls of about the last second were answered.
    accepted: VecDeque<Monotonic>,
    limit: Option<Limit>,
}

struct Limit {
    /// Calls a second when the pause ends.
    rate: f64,
    lowered: Monotonic,
    resumes: Monotonic,
    next: Monotonic,
    accepted: u32,
}

impl Limit {
    /// Slow at first, to stay near the rate that was refused; then fast, in case the 429 was temporary.
    fn rate(&self, now: Monotonic) -> f64 {
        let seconds = now.since(self.resumes).as_secs_f64();
        self.rate * (1.0 + seconds / 100.0 + (seconds / 30.0).powi(3))
    }
}

impl RateLimit {
    /// When the next call may start; `None` while calls are not paced.
    pub(super) fn next(&mut self, now: Monotonic) -> Option<Monotonic> {
        self.limit.take_if(|limit| !within(limit.resumes, now, RESET_AFTER));
        self.limit.as_ref().map(|limit| limit.next)
    }

    pub(super) fn started(&mut self, now: Monotonic) {
        if let Some(limit) = &mut self.limit {
            let gap = SECOND.div_f64(limit.rate(now));
            // A timer that fired late is made up for, but idle time is not saved up for a burst.
            limit.next = (limit.next + gap).max(now);
        }
    }

    pub(super) fn accepted(&mut self, now: Monotonic) {
        self.accepted.push_back(now);
        self.forget_old(now);
        if let Some(limit) = &mut self.limit {
            limit.accepted = limit.accepted.saturating_add(1);
        }
    }

    pub(super) fn refused(&mut self, sent: Monotonic, now: Monotonic, retry_after: Option<Duration>) {
        let resumes = now + retry_after.unwrap_or_default().clamp(SECOND, MAX_PAUSE);
        // Calls that were in flight together are refused together, and lower the rate only once.
        if let Some(limit) = self.limit.as_mut().filter(|limit| sent <= limit.lowered) {
            limit.resumes = limit.resumes.max(resumes);
            limit.next = limit.next.max(resumes);
            return;
        }
        self.forget_old(now);
        let reached = (self.accepted.len() as f64).max(MIN_ESTIMATE);
        let rate = match &self.limit {
            Some(limit) if limit.accepted < 5 => limit.rate(now).min(reached) * 0.5,
            Some(limit) => limit.rate(now).min(reached) * 0.85,
            None => reached * 0.85,
        };
        self.limit = Some(Limit { rate: rate.max(MIN_RATE), lowered: now, resumes, next: resumes, accepted: 0 });
    }

    fn forget_old(&mut self, now: Monotonic) {
        while self.accepted.len() > 1000 || self.accepted.front().is_some_and(|time| !within(*time, now, SECOND)) {
            self.accepted.pop_front();
        }
    }
}
