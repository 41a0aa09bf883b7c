//! Whether a loop has work in hand, for whoever moves its clock.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

#[derive(Debug, Default)]
pub(crate) struct Activity {
    passes: AtomicUsize,
    rounds: AtomicU64,
}

impl Activity {
    /// Whether a pass is under way.
    pub(crate) fn is_busy(&self) -> bool {
        self.passes.load(Ordering::Relaxed) > 0
    }

    /// How often the files and the fleet have been compared, with no edit still waiting to count.
    pub(crate) fn rounds(&self) -> u64 {
        self.rounds.load(Ordering::Relaxed)
    }

    pub(crate) async fn during<T>(&self, pass: impl Future<Output = T>) -> T {
        self.passes.fetch_add(1, Ordering::Relaxed);
        let outcome = pass.await;
        self.passes.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    pub(crate) fn end_round(&self) {
        self.rounds.fetch_add(1, Ordering::Relaxed);
    }
}
