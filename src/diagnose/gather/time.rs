//! When a gather was taken.

use std::io::{self, Read};

use chrono::{DateTime, TimeDelta};
use ibmcloud_provider::Time;

use super::lines::each_line;

/// Times further apart than this are of two runs. A must-gather takes minutes, or an hour on a large cluster.
pub(super) const LONGEST_RUN: TimeDelta = TimeDelta::hours(3);
const MAX_FILE_BYTES: u64 = 64 << 10;

/// The last run in a `timestamp` file, to which oc appends a line at each start and end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamps {
    pub start: Time,
    /// None if it was interrupted.
    pub end: Option<Time>,
    /// An earlier run wrote to the same directory then.
    pub earlier: Option<Time>,
}

impl Stamps {
    pub(super) fn read(content: &mut dyn Read) -> io::Result<Self> {
        let mut times = Vec::new();
        each_line(&mut content.take(MAX_FILE_BYTES), 200, |line| times.extend(parse(&line)))?;
        times.sort();
        let last = *times.last().ok_or_else(|| io::Error::other("it holds no time"))?;
        let (earlier, run) = times.split_at(times.partition_point(|time| last - *time > LONGEST_RUN));
        let start = run.first().copied().unwrap_or(last);
        Ok(Self { start, end: (run.len() > 1).then_some(last), earlier: earlier.last().copied() })
    }

    /// The moment to judge at, given the `newest` time in the objects.
    ///
    /// They were copied somewhere between the start and the end. Judging at the end would call a Machine overdue whose
    /// Node came in time, but after the copy.
    pub(super) fn moment(self, newest: Option<Time>) -> Time {
        let end = self.end.or(self.start.checked_add_signed(LONGEST_RUN)).unwrap_or(self.start);
        newest.map_or(self.start, |newest| newest.min(end).max(self.start))
    }
}

/// As Go prints a time: `2026-08-17 21:56:48.123456789 +0200 CEST m=+0.05`.
fn parse(line: &str) -> Option<Time> {
    let fields = line.split_whitespace().take(3).collect::<Vec<_>>().join(" ");
    DateTime::parse_from_str(&fields, "%Y-%m-%d %H:%M:%S%.f %z").ok().map(|time| time.to_utc())
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::stamp;

    use super::*;

    #[test]
    fn the_moment_is_the_newest_time_within_the_last_run() {
        let text = "2026-08-10 09:00:00 +0000 UTC m=+0.1\n\
            2026-08-17 21:56:48.123456789 +0200 CEST m=+0.05\r\n2026-08-18 01:40:00.5 +0530 +0530 m=+792.4\n";
        let stamps = Stamps::read(&mut text.as_bytes()).unwrap();
        assert_eq!(stamps.earlier.map(stamp).as_deref(), Some("2026-08-10T09:00:00Z"));
        for (newest, expected) in [("19:00:00", "19:56:48"), ("20:01:00", "20:01:00"), ("23:00:00", "20:10:00")] {
            let moment = stamps.moment(format!("2026-08-17T{newest}Z").parse().ok());
            assert_eq!(stamp(moment), format!("2026-08-17T{expected}Z"));
        }
    }
}
