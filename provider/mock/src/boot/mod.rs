//! What a guest prints, and when.
//!
//! A boot is a numbered row of pieces of text that only grows, so a reader needs only a count to know what is new.
//! A time would not do: a guest can be told to ignite while the clock stands still, and ageing moves its past.

mod facts;
mod scene;
mod script;

use std::time::Duration;

pub(crate) use self::facts::Facts;
pub use self::scene::Scene;
use self::script::Script;
use crate::clock::{Time, earlier, later};

const RETRY_SECONDS: u64 = 5;
/// Of the retries that a jump of the clock passes over, only the last so many are printed.
const CATCH_UP: u64 = 50;

/// One run of a guest, from when its VSI is `running`.
pub(crate) struct Boot {
    script: Script,
    pub(crate) up: Time,
    takes: Duration,
    /// When Ignition passed, if that was in an earlier boot.
    ignited_before: Option<Time>,
    /// When it stops retrying and goes on to its login prompt.
    released: Option<Time>,
    /// When it lost power.
    ended: Option<Time>,
}

/// Text that is printed at one moment.
pub(crate) struct Piece {
    pub(crate) at: Time,
    /// Whether retries before it were left out. The console was not idle meanwhile.
    pub(crate) follows_gap: bool,
    template: &'static str,
    up: Time,
    attempt: u64,
    ignited_before: Option<Time>,
}

/// How much of a guest's output lies behind a reader.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    boot: usize,
    pieces: u64,
}

impl Position {
    /// The end of all that has been printed by `now`.
    pub(crate) fn at(boots: &[Boot], now: Time) -> Self {
        let latest = boots.iter().enumerate().rfind(|(_, boot)| boot.up <= now);
        latest.map_or_else(Self::default, |(index, boot)| Self { boot: index, pieces: boot.printed(now) })
    }

    /// Moves on to `now`, and returns what was printed on the way.
    pub(crate) fn read(&mut self, boots: &[Boot], now: Time) -> Vec<Piece> {
        let pieces = self.ahead(boots).flat_map(|(boot, from)| boot.read(from, now)).collect();
        *self = Self::at(boots, now).max(*self);
        pieces
    }

    /// When the next piece is due.
    pub(crate) fn next(self, boots: &[Boot]) -> Option<Time> {
        let due = |(boot, index): (&Boot, u64)| {
            boot.piece(index).map(|piece| piece.at).filter(|at| boot.ended.is_none_or(|ended| *at <= ended))
        };
        self.ahead(boots).find_map(due)
    }

    /// The boots that are not wholly behind, each with the number of its first unread piece.
    fn ahead(self, boots: &[Boot]) -> impl Iterator<Item = (&Boot, u64)> {
        boots.iter().skip(self.boot).zip(std::iter::once(self.pieces).chain(std::iter::repeat(0)))
    }
}

impl Boot {
    /// A boot that plays `scene`, or a healthy one.
    pub(crate) fn new(scene: Option<Scene>, up: Time, takes: Duration, ignited_before: Option<Time>) -> Self {
        let script = Script::of(scene, ignited_before.is_some());
        Self { script, up, takes, ignited_before, released: None, ended: None }
    }

    /// Lets it go on to its login prompt by `at`. Returns whether it can.
    pub(crate) fn release(&mut self, at: Time) -> bool {
        let can = self.ended.is_none() && self.script.recovery.is_some();
        if can {
            self.released = Some(self.released.map_or(at, |planned| planned.min(at)));
        }
        can
    }

    pub(crate) fn end(&mut self, at: Time) {
        self.ended = Some(self.ended.map_or(at, |planned| planned.min(at)));
    }

    pub(crate) fn age(&mut self, by: Duration) {
        let times = [&mut self.ignited_before, &mut self.released, &mut self.ended].into_iter().flatten();
        times.chain([&mut self.up]).for_each(|at| *at = earlier(*at, by));
    }

    /// The number of the first retry.
    fn fixed(&self) -> u64 {
        (self.script.opening.len() + self.script.outcome.len()) as u64
    }

    fn first_retry(&self) -> Time {
        // A reader that leaves at the switch of root must not see the errors of the real root.
        let pause = if self.script.outcome.is_empty() { 0 } else { RETRY_SECONDS };
        later(later(self.up, self.takes), Duration::from_secs(pause))
    }

    fn retries(&self, now: Time) -> u64 {
        let last = self.released.map_or(now, |released| released.min(now));
        let span = self.script.retry.and((last - self.first_retry()).to_std().ok());
        span.map_or(0, |span| span.as_secs() / RETRY_SECONDS + 1)
    }

    /// How many pieces have been printed by `now`.
    fn printed(&self, now: Time) -> u64 {
        let now = self.ended.map_or(now, |ended| ended.min(now));
        let fixed = (0..self.fixed()).rfind(|index| self.fixed_time(*index) <= now).map_or(0, |last| last + 1);
        let recovery = self.script.recovery.filter(|_| self.released.is_some_and(|at| at <= now));
        fixed + self.retries(now) + recovery.map_or(0, |text| text.len() as u64)
    }

    fn fixed_time(&self, index: u64) -> Time {
        // The firmware takes the first fifth of the boot time, and the opening shares the rest.
        let (index, count) = (index as u32, self.script.opening.len() as u32);
        let offset = if index < count { self.takes / (5 * count) * (count + 4 * index) } else { self.takes };
        let planned = later(self.up, offset);
        self.released.map_or(planned, |released| released.min(planned))
    }

    fn piece(&self, index: u64) -> Option<Piece> {
        let Script { opening, outcome, retry, recovery } = self.script;
        let retries = self.retries(Time::MAX_UTC);
        let (at, template, attempt) = match index.checked_sub(self.fixed()) {
            None => (self.fixed_time(index), *opening.iter().chain(outcome).nth(index as usize)?, 1),
            Some(nth) if nth < retries => {
                (later(self.first_retry(), Duration::from_secs(nth * RETRY_SECONDS)), retry?, nth + 1)
            }
            Some(nth) => (self.released?, *recovery?.get((nth - retries) as usize)?, retries + 1),
        };
        Some(Piece { at, follows_gap: false, template, up: self.up, attempt, ignited_before: self.ignited_before })
    }

    /// The pieces from number `from` on that have been printed by `now`.
    fn read(&self, from: u64, now: Time) -> impl Iterator<Item = Piece> {
        let (fixed, end) = (self.fixed(), self.printed(now));
        let next = from.max(fixed);
        let resume = (fixed + self.retries(now)).min(end).saturating_sub(CATCH_UP).max(next);
        (from..fixed.min(end)).chain(resume..end).filter_map(move |index| {
            Some(Piece { follows_gap: index == resume && resume > next, ..self.piece(index)? })
        })
    }
}
