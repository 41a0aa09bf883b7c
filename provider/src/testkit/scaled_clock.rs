//! Time that follows tokio's.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Clock, Time, between, later};

/// A clock that follows tokio's at a multiple of its speed: fast for a rehearsal, and simulated when tokio's time is paused.
#[derive(Debug, Clone)]
pub struct ScaledClock {
    origin: Time,
    started: tokio::time::Instant,
    speed: u32,
}

impl ScaledClock {
    /// A clock that reads `origin` now, and runs `speed` times as fast as tokio's.
    pub fn new(origin: Time, speed: u32) -> Self {
        Self { origin, started: tokio::time::Instant::now(), speed: speed.max(1) }
    }
}

#[async_trait]
impl Clock for ScaledClock {
    fn now(&self) -> Time {
        later(self.origin, self.started.elapsed().saturating_mul(self.speed))
    }

    async fn sleep_until(&self, time: Time) {
        while self.now() < time {
            // Rounded up, or the last nanoseconds would be waited for in a busy loop.
            tokio::time::sleep(between(self.now(), time) / self.speed + Duration::from_nanos(1)).await;
        }
    }
}
