//! One VSI's console: what was heard, and when to try again.

use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Link, Listening, Stop};
use crate::boot::{Cause, ConsoleLog, Stage};
use crate::clock::Reading;
use crate::cloud::{CloudError, ErrorKind};
use crate::lifecycle::report::Cohort;
use crate::{Monotonic, Time};

const FIRST_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Listener {
    pub vsi: String,
    /// A hash of its cohort, as every listener is compared whenever one asks for a seat.
    pub cohort: u64,
    pub log: ConsoleLog,
    pub link: Link,
    /// When a pass last asked about it.
    pub asked: Monotonic,
    /// It has had a turn at one of the open consoles.
    pub had_seat: bool,
    /// Its guest has shown what is wrong.
    pub showed_fault: bool,
    since: Time,
    /// Dropping it ends the task.
    task: Option<oneshot::Sender<()>>,
    next_try: Monotonic,
    pause: Duration,
    /// IBM may refuse the console of a VSI that is still starting, which calls for no pause once it runs.
    tried_too_early: bool,
    is_heard: bool,
    /// What the passes have seen, the latest last, and since when they have seen that.
    seen: Vec<(Stage, Cause)>,
    changed: Monotonic,
    is_repeat: bool,
}

impl Listener {
    pub(super) fn new(vsi: String, cohort: &Cohort, log: ConsoleLog, now: Reading) -> Self {
        Self {
            vsi,
            cohort: BuildHasherDefault::<DefaultHasher>::default().hash_one(cohort),
            log,
            link: Link::Closed,
            asked: now.monotonic,
            had_seat: false,
            showed_fault: false,
            since: now.wall,
            task: None,
            next_try: now.monotonic,
            pause: Duration::ZERO,
            tried_too_early: false,
            is_heard: false,
            seen: Vec::new(),
            changed: now.monotonic,
            is_repeat: false,
        }
    }

    pub(super) fn has_seat(&self) -> bool {
        self.task.is_some()
    }

    pub(super) fn is_due(&self, is_running: bool, now: Monotonic) -> bool {
        !self.has_seat() && if self.tried_too_early { is_running } else { now >= self.next_try }
    }

    pub(super) fn report(&mut self, now: Monotonic) -> Listening {
        let diagnosis = (!self.log.is_empty()).then(|| self.log.diagnosis());
        let standing = diagnosis.as_ref().map(|diagnosis| (diagnosis.stage, diagnosis.cause));
        if let Some(standing) = standing.filter(|standing| self.seen.last() != Some(standing)) {
            (self.is_repeat, self.changed) = (self.seen.contains(&standing), now);
            self.seen.retain(|earlier| *earlier != standing);
            self.seen.push(standing);
        }
        self.asked = now;
        self.showed_fault = diagnosis.as_ref().is_some_and(|diagnosis| !diagnosis.new_vsi_helps);
        let (link, steady_for) = (self.link.clone(), now.since(self.changed));
        let (is_repeat, is_heard) = (self.is_repeat, self.is_heard);
        Listening { since: Some(self.since), link, diagnosis, steady_for, is_repeat, is_heard }
    }

    pub(super) fn begin(&mut self, is_running: bool) -> Stop {
        let (task, stop) = oneshot::channel();
        (self.task, self.had_seat, self.tried_too_early) = (Some(task), true, !is_running);
        if !matches!(self.link, Link::Failed(_)) {
            self.link = Link::Opening;
        }
        stop
    }

    pub(super) fn put_off(&mut self, link: Link, until: Monotonic) {
        (self.link, self.next_try, self.tried_too_early) = (link, until, false);
    }

    pub(super) fn hear(&mut self, bytes: &[u8]) {
        self.log.push(bytes);
        self.is_heard = !self.log.is_empty();
    }

    pub(super) fn reconnecting(&mut self) {
        self.log.disconnected();
        (self.pause, self.tried_too_early) = (Duration::ZERO, false);
    }

    pub(super) fn hang_up(&mut self, link: Link) {
        self.log.disconnected();
        (self.task, self.link, self.is_heard) = (None, link, false);
    }

    /// The connection failed, or ended too soon. The pause doubles up to four poll intervals.
    pub(super) fn ended(&mut self, failure: Option<CloudError>, now: Monotonic, poll: Duration) {
        // Each try takes the VSI's one valid token, which a person may be about to use.
        let is_taken = !self.tried_too_early && failure.as_ref().is_some_and(|error| error.kind == ErrorKind::Conflict);
        let least = if is_taken { poll } else { FIRST_PAUSE.min(poll) };
        self.pause = self.pause.saturating_mul(2).clamp(least, poll.saturating_mul(4));
        self.next_try = now + self.pause;
        self.hang_up(failure.filter(|_| !self.tried_too_early).map_or(Link::Closed, Link::Failed));
    }
}
