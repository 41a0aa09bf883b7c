//! The time from which all state is derived.

use std::{fmt, sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;

pub(crate) type Time = DateTime<Utc>;

/// A clock supplied from outside. It must not call the mock.
pub type TimeSource = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

/// The mock's clock. Clones share their time.
#[derive(Clone)]
pub struct Clock {
    source: TimeSource,
    anchor: Arc<Mutex<Anchor>>,
}

/// When the source read `source`, the clock read `shown`.
struct Anchor {
    source: Time,
    shown: Time,
    speed: f64,
}

impl Anchor {
    fn read(&self, source: Time) -> Time {
        // Floating point would let a shared clock drift by nanoseconds, across a deadline.
        let scale = |passed: TimeDelta| match passed.abs().to_std().unwrap_or_default() {
            passed if self.speed == 1.0 => passed,
            passed => Duration::try_from_secs_f64(passed.as_secs_f64() * self.speed).unwrap_or(Duration::MAX),
        };
        let shift = if source < self.source { earlier } else { later };
        shift(self.shown, scale(source - self.source))
    }
}

impl Clock {
    /// The system's time.
    pub fn real() -> Self {
        Self::external(Arc::new(Utc::now))
    }

    /// Follows `source`. Moving the mock's clock then skews it against the source, which is left alone.
    pub fn external(source: TimeSource) -> Self {
        let now = source();
        Self { source, anchor: Arc::new(Mutex::new(Anchor { source: now, shown: now, speed: 1.0 })) }
    }

    /// Moves only when it is told to.
    #[must_use]
    pub fn frozen(self) -> Self {
        self.set_speed(0.0);
        self
    }

    /// The time.
    pub fn now(&self) -> DateTime<Utc> {
        let anchor = self.anchor.lock();
        anchor.read((self.source)())
    }

    pub(crate) fn set(&self, time: Time) {
        self.adjust(|anchor| anchor.shown = time);
    }

    pub(crate) fn advance(&self, by: Duration) {
        self.adjust(|anchor| anchor.shown = later(anchor.shown, by));
    }

    pub(crate) fn set_speed(&self, speed: f64) {
        self.adjust(|anchor| anchor.speed = speed.max(0.0));
    }

    fn adjust(&self, change: impl FnOnce(&mut Anchor)) {
        let mut anchor = self.anchor.lock();
        let source = (self.source)();
        (anchor.shown, anchor.source) = (anchor.read(source), source);
        change(&mut anchor);
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}

/// The end of the year 9999, the last time that RFC 3339 can write.
const LAST: Time = match DateTime::from_timestamp(253_402_300_799, 0) {
    Some(time) => time,
    None => DateTime::<Utc>::MAX_UTC,
};

pub(crate) fn later(time: Time, by: Duration) -> Time {
    let moved = TimeDelta::from_std(by).ok().and_then(|by| time.checked_add_signed(by));
    moved.unwrap_or(LAST).clamp(DateTime::UNIX_EPOCH, LAST)
}

pub(crate) fn earlier(time: Time, by: Duration) -> Time {
    let moved = TimeDelta::from_std(by).ok().and_then(|by| time.checked_sub_signed(by));
    moved.unwrap_or(DateTime::UNIX_EPOCH).clamp(DateTime::UNIX_EPOCH, LAST)
}

/// A time as IBM writes it: whole seconds.
pub(crate) fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// A duration as a JSON number of seconds.
pub(crate) mod seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(duration.as_secs_f64())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(from)?).map_err(D::Error::custom)
    }
}
