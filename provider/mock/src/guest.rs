//! What becomes of a new VSI and the system inside it.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Scene, clock::seconds, instance::Build};

/// Why a VSI has its status, in IBM's words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reason {
    /// Such as `cannot_start_capacity`.
    pub code: String,
    /// Text for people.
    pub message: String,
}

impl Reason {
    /// A reason.
    pub fn new(code: &str, message: &str) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub(crate) fn no_capacity() -> Self {
        Self::new("cannot_start_capacity", "The zone has no capacity for this profile.")
    }
}

/// What becomes of a VSI once its create is accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Guest {
    /// It runs, and ignites after [`Settings::boot`](crate::Settings::boot).
    #[default]
    Healthy,
    /// It runs, and ignites this long afterwards. Past the usual boot time, it has no network until then.
    IgnitesAfter(#[serde(with = "seconds")] Duration),
    /// It runs and never ignites, unless it is [told to](crate::MockCloud::ignite). It plays [`Scene::NoNetwork`].
    Stuck,
    /// It runs, and its boot goes wrong in this way.
    Plays(Scene),
    /// It ignites, as its console shows, and runs sshd, but never opens the guest port and is never [`ready`](crate::Instance::ready).
    NeverJoins,
    /// It turns `failed` with `cannot_start_capacity` at every start, until it is [mended](crate::Change::Mend).
    NoCapacity,
    /// It turns `failed` with this reason at every start, until it is [mended](crate::Change::Mend).
    Fails(Reason),
    /// It stays `pending`.
    StaysPending,
}

impl Guest {
    pub(crate) fn can_start(&self) -> bool {
        !matches!(self, Self::NoCapacity | Self::Fails(_) | Self::StaysPending)
    }
}

/// Chooses the [`Guest`] of VSIs yet to be created. The oldest rule that fits and is not used up decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GuestRule {
    #[serde(default)]
    guest: Guest,
    name: Option<String>,
    zone: Option<String>,
    image: Option<String>,
    times: Option<u32>,
    times_per_name: Option<u32>,
    #[serde(default, with = "seconds")]
    age: Duration,
}

impl GuestRule {
    /// Gives `guest` to every new VSI until the rules are cleared.
    pub fn new(guest: Guest) -> Self {
        Self { guest, name: None, zone: None, image: None, times: None, times_per_name: None, age: Duration::ZERO }
    }

    setters! {
        /// Fits only names of this pattern, in which `*` stands for any text.
        named => name: &str;
        /// Fits only this zone.
        in_zone => zone: &str;
        /// Fits only VSIs of the image with this name.
        of_image => image: &str;
        /// Decides for this many VSIs in all.
        times => times: u32;
        /// Decides for this many VSIs of each name.
        times_per_name => times_per_name: u32;
    }

    /// Decides for one VSI of each name, and so not for its successor.
    #[must_use]
    pub fn first_of_each_name(self) -> Self {
        self.times_per_name(1)
    }

    /// The VSI is born as if it had been created `age` ago.
    #[must_use]
    pub fn aged(mut self, age: Duration) -> Self {
        self.age = age;
        self
    }
}

/// The rules, each with how often it has decided for each name.
#[derive(Default)]
pub(crate) struct GuestRules(Vec<(GuestRule, HashMap<String, u32>)>);

impl GuestRules {
    pub(crate) fn add(&mut self, rule: GuestRule) {
        self.0.push((rule, HashMap::new()));
    }

    /// The guest of a new VSI, and its age at birth.
    pub(crate) fn choose(&mut self, name: &str, build: &Build) -> (Guest, Duration) {
        let due = self.0.iter_mut().find(|(rule, uses)| {
            rule.name.as_ref().is_none_or(|pattern| matches(pattern, name))
                && rule.zone.as_ref().is_none_or(|wanted| *wanted == build.zone)
                && rule.image.as_ref().is_none_or(|wanted| build.image.as_ref().is_some_and(|it| it.name == *wanted))
                && rule.times.is_none_or(|times| uses.values().sum::<u32>() < times)
                && rule.times_per_name.is_none_or(|times| uses.get(name).copied().unwrap_or(0) < times)
        });
        let Some((rule, uses)) = due else { return Default::default() };
        *uses.entry(name.into()).or_default() += 1;
        (rule.guest.clone(), rule.age)
    }
}

/// Whether `text` fits `pattern`, in which `*` stands for any text.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, fits) in [
            ("a", "a", true),
            ("a", "ab", false),
            ("*", "", true),
            ("w-*", "w-1", true),
            ("*-1", "w-12", false),
            ("a*a", "a", false),
            ("*b*d*", "abcde", true),
            ("*d*b*", "abcde", false),
        ] {
            assert_eq!(matches(pattern, text), fits, "{pattern} on {text}");
        }
    }
}
