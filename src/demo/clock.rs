//! The one clock of the loop, the client and the mock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{SubsecRound as _, TimeDelta, Utc};
use ibmcloud_provider::{Clock, Time};
use tokio::sync::watch;

/// A clock that moves only when it is told to.
///
/// One that ran at a fixed multiple of real time would turn a busy computer's hiccup into a missed deadline.
pub(super) struct SteppedClock(watch::Sender<Time>);

impl SteppedClock {
    /// It starts at the present, by which certificates and holds in manifests are judged.
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(Utc::now().trunc_subsecs(0)))
    }

    pub(super) fn advance(&self, by: Duration) {
        self.0.send_modify(|now| *now = after(*now, by));
    }

    pub(super) fn for_mock(&self) -> mock_ibmcloud::Clock {
        let time = self.0.subscribe();
        mock_ibmcloud::Clock::external(Arc::new(move || *time.borrow()))
    }
}

#[async_trait]
impl Clock for SteppedClock {
    fn now(&self) -> Time {
        *self.0.borrow()
    }

    async fn sleep_until(&self, time: Time) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|now| *now >= time).await;
    }
}

/// It saturates, because a manifest can set any deadline.
pub(super) fn after(time: Time, by: Duration) -> Time {
    TimeDelta::from_std(by).ok().and_then(|by| time.checked_add_signed(by)).unwrap_or(Time::MAX_UTC)
}

/// Zero if `to` is not after `from`.
pub(super) fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}
