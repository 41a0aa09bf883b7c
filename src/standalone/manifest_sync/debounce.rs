//! Detects when the files have stopped changing. One that is half written can be valid, and say `replicas: 1` for 10.

use std::time::Duration;

use tokio::time::Instant;

/// How long an edit must be unchanged before it counts. It is real time on any clock, because editors run on real time.
pub(crate) const QUIET: Duration = Duration::from_secs(2);

/// Follows a fingerprint.
#[derive(Debug)]
pub(crate) struct Debounce<T> {
    seen: T,
    /// When `seen` last changed. None once it has settled.
    since: Option<Instant>,
}

impl<T: PartialEq> Debounce<T> {
    /// Starts from a value that has been acted on.
    pub(crate) fn new(seen: T) -> Self {
        Self { seen, since: None }
    }

    pub(crate) fn see(&mut self, value: T, now: Instant) {
        if value != self.seen {
            (self.seen, self.since) = (value, Some(now));
        }
    }

    /// True once for each value that has been unchanged for [`QUIET`].
    pub(crate) fn has_settled_on(&mut self, value: T, now: Instant) -> bool {
        self.see(value, now);
        self.since.take_if(|since| now.duration_since(*since) >= QUIET).is_some()
    }

    /// Whether an edit has been seen that does not count yet.
    pub(crate) fn is_changing(&self) -> bool {
        self.since.is_some()
    }
}
