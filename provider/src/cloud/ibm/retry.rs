//! Brief retries of reads. This is the only module that knows `backoff`, which is unmaintained.

use std::sync::Arc;
use std::time::Duration;

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;
use parking_lot::Mutex;

/// The pass that called comes back by itself, so a longer outage is not waited out here.
const RETRIES: usize = 3;

/// The source of the randomness in delays.
#[derive(Clone)]
pub(super) struct Jitter(Arc<Mutex<fastrand::Rng>>);

impl Jitter {
    pub(super) fn new(rng: fastrand::Rng) -> Self {
        Self(Arc::new(Mutex::new(rng)))
    }

    /// The waits before each repeat of one read.
    pub(super) fn delays(&self) -> impl Iterator<Item = Duration> {
        // backoff's own jitter cannot be seeded.
        let mut schedule = ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_millis(250))
            .with_multiplier(2.0)
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        std::iter::from_fn(move || schedule.next_backoff())
            .take(RETRIES)
            .map(|delay| delay.mul_f64(0.5 + self.0.lock().f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_delays_and_they_are_brief() {
        let delays = |seed| Jitter::new(fastrand::Rng::with_seed(seed)).delays().collect::<Vec<_>>();
        assert_eq!(delays(1), delays(1));
        assert_ne!(delays(1), delays(2));
        assert!(delays(1).iter().sum::<Duration>() < Duration::from_secs(3));
    }
}
