//! Real time, plus the jumps that a test makes.

use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use ibmcloud_provider::{Clock, SystemClock, Time};
use tokio::sync::watch;

#[derive(Default)]
pub struct JumpClock {
    ahead: watch::Sender<Duration>,
}

impl JumpClock {
    pub fn jump(&self, by: Duration) {
        self.ahead.send_modify(|ahead| *ahead += by);
    }

    /// Jumps to `time`, unless that has passed.
    pub fn jump_to(&self, time: Time) {
        self.jump((time - self.now()).to_std().unwrap_or_default());
    }
}

#[async_trait]
impl Clock for JumpClock {
    fn now(&self) -> Time {
        Utc::now() + *self.ahead.borrow()
    }

    async fn sleep_until(&self, time: Time) {
        let mut jumps = self.ahead.subscribe();
        while self.now() < time {
            let real = time - *jumps.borrow_and_update();
            tokio::select! {
                () = SystemClock.sleep_until(real) => {}
                _ = jumps.changed() => {}
            }
        }
    }
}
