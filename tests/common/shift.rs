//! Evidence and holds expire by the real clock, so a stored fixture is moved to the present as it is loaded.

use chrono::{SubsecRound as _, TimeDelta, Utc};
use ibmcloud_provider::{Time, stamp};

/// How far the times of a fixture are moved.
pub struct Shift(pub TimeDelta);

impl Shift {
    /// For a fixture that was written at `written`, to look as if that were now.
    pub fn since(written: &str) -> Self {
        Self(Utc::now().trunc_subsecs(0) - written.parse::<Time>().unwrap())
    }

    /// `text` with each time of the form `2030-01-01T00:00:00Z` moved, and nothing else changed.
    pub fn apply(&self, text: &str) -> String {
        let mut moved = text.to_owned();
        for (zone, _) in text.match_indices('Z') {
            let place = (zone + 1).saturating_sub("2030-01-01T00:00:00Z".len())..zone + 1;
            if let Some(time) = text.get(place.clone()).and_then(|found| found.parse::<Time>().ok()) {
                moved.replace_range(place, &stamp(time + self.0));
            }
        }
        moved
    }
}
