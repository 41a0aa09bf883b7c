//! Durations in Go's syntax, as OpenShift's flags and fields have them.

use std::time::Duration;

use crate::text::printable;

const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Text that is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration, such as 90s, 15m or 1h30m")]
pub struct DurationError(String);

/// Reads `90s`, `2m0s`, `1.5h` and the like. Unlike Go, it refuses a negative duration.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    nanoseconds(text.strip_prefix('+').unwrap_or(text))
        // Go's own limit, about 292 years.
        .and_then(|nanos| i64::try_from(nanos).ok())
        .map(|nanos| Duration::from_nanos(nanos.unsigned_abs()))
        .ok_or_else(|| DurationError(printable(text, 40)))
}

fn nanoseconds(mut rest: &str) -> Option<u128> {
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(*scale)? / divisor)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

/// Writes whole seconds as [`parse_duration`] reads them, leaving out units that are zero: `15m`, `1h30s`.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn go_durations_are_read() {
        for (text, millis) in [
            ("120s", 120_000),
            ("2m0s", 120_000),
            ("+1.5h", 5_400_000),
            (".5s1ms", 501),
            ("1.s", 1000),
            ("0", 0),
            ("2000µs", 2),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "15",
            "m",
            ".s",
            "-1s",
            "1d",
            "1 m",
            "1m1",
            "1.2.3s",
            "2562048h",
            "9999999999999999999999999999999999999h",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn units_that_are_zero_are_left_out() {
        assert_eq!([0, 900, 3630].map(|seconds| format_duration(Duration::from_secs(seconds))), ["0s", "15m", "1h30s"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_reads_back(seconds in 0u64..9_000_000_000) {
            let duration = Duration::from_secs(seconds);
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }

        #[test]
        fn parts_add_up(a in "[0-9.]{0,4}[smhµn]{0,2}", b in "[0-9.]{1,30}(ms|s|h|é)") {
            if let (Ok(first), Ok(second), Ok(both)) = (parse_duration(&a), parse_duration(&b), parse_duration(&format!("{a}{b}"))) {
                prop_assert_eq!(first + second, both);
            }
        }
    }
}
