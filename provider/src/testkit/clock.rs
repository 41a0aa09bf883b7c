//! Simulated time, and the consoles that are read beside the passes.
//!
//! A wait in a pass moves the clock, since nothing else would. A console is read in a task of its own and must not:
//! it waits for the clock, and the kit moves the clock only while every such task is waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use tokio::sync::watch;

use crate::{Clock, Time};

tokio::task_local! {
    /// Set while the kit makes a pass.
    pub(super) static IN_PASS: ();
    /// Set while a console is opened.
    pub(super) static LISTENING: Arc<Worker>;
}

pub(super) struct State {
    now: Time,
    /// The time that each [`Worker`] waits for.
    workers: BTreeMap<u64, Time>,
}

impl State {
    fn is_idle(&self) -> bool {
        self.workers.values().all(|until| *until > self.now)
    }
}

/// Moves only when it is told to. Whoever sleeps on it waits for that.
pub struct ManualClock(watch::Sender<State>);

impl ManualClock {
    /// A clock that stands at `now`.
    pub fn new(now: Time) -> Self {
        Self(watch::Sender::new(State { now, workers: BTreeMap::new() }))
    }

    /// The same time, for a mock cloud.
    pub fn for_mock(&self) -> mock_ibmcloud::Clock {
        let state = self.0.subscribe();
        mock_ibmcloud::Clock::external(Arc::new(move || state.borrow().now))
    }

    /// Moves on to `time`, unless that has passed.
    pub fn move_to(&self, time: Time) {
        self.0.send_modify(|state| state.now = state.now.max(time));
    }

    pub(super) fn workers(&self) -> Vec<u64> {
        self.0.borrow().workers.keys().copied().collect()
    }

    /// Returns once every worker has ended or waits for a later time.
    pub(super) async fn idle(&self) {
        self.until(State::is_idle).await;
    }

    async fn until(&self, done: impl Fn(&State) -> bool) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(done).await;
    }
}

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Time {
        self.0.borrow().now
    }

    async fn sleep_until(&self, time: Time) {
        self.until(|state| state.now >= time).await;
    }
}

/// Work that may outlive the pass that began it.
pub(super) struct Worker {
    clock: Arc<ManualClock>,
    id: u64,
}

impl Worker {
    /// Only a pass's worker is waited for. A test may keep a client of its own for as long as it likes.
    pub(super) fn new(clock: Arc<ManualClock>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        if IN_PASS.try_get().is_ok() {
            clock.0.send_modify(|state| _ = state.workers.insert(id, Time::MIN_UTC));
        }
        Self { clock, id }
    }

    /// Counts as waiting for `time`, until the guard is dropped.
    pub(super) fn wait_for(&self, time: Time) -> Waiting<'_> {
        self.set(time);
        Waiting(self)
    }

    fn set(&self, time: Time) {
        self.clock.0.send_modify(|state| _ = state.workers.entry(self.id).and_modify(|until| *until = time));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.clock.0.send_modify(|state| _ = state.workers.remove(&self.id));
    }
}

pub(super) struct Waiting<'a>(&'a Worker);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.set(Time::MIN_UTC);
    }
}

/// The clock as the engine and its client see it.
pub(super) struct EngineClock(pub(super) Arc<ManualClock>);

#[async_trait]
impl Clock for EngineClock {
    fn now(&self) -> Time {
        self.0.now()
    }

    async fn sleep_until(&self, time: Time) {
        match LISTENING.try_get() {
            Ok(worker) => {
                let _waiting = worker.wait_for(time);
                self.0.sleep_until(time).await;
            }
            Err(_) => self.0.move_to(time),
        }
    }
}

/// While it lives, a runtime whose time is paused does not skip ahead. That would time out every call to the mock.
pub(super) fn inhibit_auto_advance() -> impl Send {
    // Tokio does not auto-advance while a blocking task runs.
    let (guard, dropped) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || dropped.recv());
    guard
}
