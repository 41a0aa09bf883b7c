//! The boot watch: one verdict for each VSI, from the first row that fits.

use std::time::Duration;

use super::provision::advise;
use super::signs::Signs;
use super::timing::{BRISK, FRESH, RECENT, USUAL_CHANGE};
use super::{Decided, Draft};
use crate::Time;
use crate::clock::{between, later, stamp};
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::Joining;
use crate::lifecycle::cohort::{Admission, Candidate, CohortKey};
use crate::lifecycle::facts::{Need, Then};
use crate::machine::names::annotation;
use crate::machine::{Location, OnExhausted, ReplacementMode, Verdict};

/// OpenShift approves a node's first certificate only this long after its Machine was created.
const APPROVAL_WINDOW: Duration = Duration::from_secs(2 * 3600);

/// A reason to keep an overdue VSI.
pub(super) struct Objection {
    pub verdict: Verdict,
    pub why: String,
    /// When it lapses by itself.
    until: Option<Time>,
}

impl Objection {
    fn new(verdict: Verdict, why: impl Into<String>) -> Self {
        Self { verdict, why: why.into(), until: None }
    }

    fn until(time: Time, why: String) -> Self {
        Self { verdict: Verdict::ReplacementHeld, why, until: Some(time) }
    }
}

/// An objection, or else whether the replacement is a trial.
type Ruling = Result<bool, Objection>;

impl Draft<'_> {
    pub(super) fn deadline(&self, created_at: Time) -> Time {
        later(created_at, self.settings.boot_deadline)
    }

    pub(super) fn watch(&mut self, vsi: &Instance, location: &Location) -> Decided {
        let keep_sample = self.collect_sample(vsi)?;
        let signs = self.signs(Some(vsi), false)?;
        if let Some(then) = keep_sample {
            return Ok(then);
        }
        let time_left = between(self.cautious_now(), self.deadline(vsi.created_at));
        let then = match signs {
            Signs::Joined => self.wait(self.starting_interval(vsi).unwrap_or(self.joined_interval())),
            Signs::Booted => self.next_look(vsi),
            _ if !time_left.is_zero() && vsi.status != InstanceStatus::Failed => {
                let deadline = stamp(self.deadline(vsi.created_at));
                let state = if vsi.reasons.is_empty() { String::new() } else { format!("It is {}.", vsi.state()) };
                // A failing probe is no news before the deadline, and how it fails changes from try to try.
                let notes = match signs {
                    Signs::None(notes) if self.seen.options.joining != Joining::Probe => notes.join(" "),
                    _ => String::new(),
                };
                self.judge(
                    Verdict::Booting,
                    format!("Waiting until {deadline} for VSI {} to boot. {state} {notes}", vsi.id),
                );
                self.next_look(vsi).no_later_than(later(self.seen.now, time_left))
            }
            Signs::Unavailable(cause) => {
                let why = format!("The VSI is kept until it can be judged: {cause}. This is tried again.");
                self.object(vsi, "", Objection::new(Verdict::EvidenceUnavailable, why))
            }
            Signs::None(notes) => self.overdue(vsi, location, notes)?,
        };
        self.sample_meanwhile(then, vsi, location)
    }

    fn starting_interval(&self, vsi: &Instance) -> Option<Duration> {
        let starting =
            matches!(vsi.status, InstanceStatus::Pending | InstanceStatus::Starting) || vsi.address.is_none();
        starting.then(|| self.change_interval(vsi.created_at))
    }

    /// A look that a scale-up delayed could miss the deadline, so only a VSI that has just been created waits its turn.
    fn next_look(&self, vsi: &Instance) -> Then {
        let poll = self.seen.options.poll_interval;
        // Nothing wakes us for a probe.
        let usual = if self.seen.options.joining == Joining::NodeLink { poll } else { BRISK.min(poll) };
        match self.starting_interval(vsi) {
            Some(interval) if self.elapsed(vsi.created_at) < USUAL_CHANGE => self.wait(interval),
            interval => self.wait_urgently(interval.unwrap_or(usual).min(usual)),
        }
    }

    fn overdue(&mut self, vsi: &Instance, location: &Location, mut notes: Vec<String>) -> Decided {
        notes.extend(self.record.console.as_ref().map(|note| note.summary.clone()));
        let deadline = stamp(self.deadline(vsi.created_at));
        let finding = match vsi.status {
            InstanceStatus::Failed => format!("VSI {} has {}. {}", vsi.id, vsi.state(), notes.join(" ")),
            _ => format!(
                "VSI {} is {} and showed no sign of boot by {deadline}. {}",
                vsi.id,
                vsi.state(),
                notes.join(" ")
            ),
        };
        match self.rule(vsi, location)? {
            Ok(trial) => Ok(self.request_replacement(vsi, trial, &finding)),
            Err(objection) if objection.verdict == Verdict::ReplacementExhausted && self.gives_up() => {
                self.guest_evidence(vsi.address, true)?;
                self.object(vsi, &finding, objection);
                let message = format!("Neither the first VSI nor its successor joined. {}", finding.trim_end());
                Ok(self.fail(Some("JoinClusterTimeoutError"), message))
            }
            Err(objection) => Ok(self.object(vsi, &finding, objection)),
        }
    }

    fn object(&mut self, vsi: &Instance, finding: &str, objection: Objection) -> Then {
        self.judge(objection.verdict, format!("{finding} {}", objection.why));
        let then = self.next_look(vsi).no_later_than(later(self.seen.now, self.retry_interval()));
        then.no_later_than(objection.until.unwrap_or(Time::MAX_UTC))
    }

    /// A failed Machine is one that a MachineHealthCheck deletes, so whatever keeps a VSI also keeps it from that.
    fn gives_up(&self) -> bool {
        self.settings.on_exhausted == OnExhausted::Fail
            && self.unreadable_settings.is_none()
            && self.hold().is_none()
            && !self.machine.is_control_plane()
            && !self.is_adopted()
    }

    pub(super) fn is_adopted(&self) -> bool {
        self.record.vsi.as_ref().is_some_and(|vsi| vsi.adopted)
    }

    /// The rows for a VSI that is overdue and has shown nothing.
    fn rule(&self, vsi: &Instance, location: &Location) -> Result<Ruling, Need> {
        if let Some(objection) = self.unsettled(vsi).or_else(|| self.exhausted()).or_else(|| self.disabled()) {
            return Ok(Err(objection));
        }
        if let Some(objection) = self.without_ignition(vsi)?.or_else(|| self.window_closed()).or_else(|| self.hold()) {
            return Ok(Err(objection));
        }
        if let Err(objection) = self.cohort(vsi, false)? {
            return Ok(Err(objection));
        }
        if let Some(objection) = self.blocked(vsi, RECENT.min(self.seen.options.poll_interval))? {
            return Ok(Err(objection));
        }
        // Caches have brought us this far. Each fresh answer takes a cached one's place, and all rows are read again.
        if self.seen.options.joining != Joining::Unwatched {
            self.guest_evidence(vsi.address, true)?;
        }
        let _ = self.by_id(location, &vsi.id, FRESH)?;
        self.obstacles(FRESH)?;
        self.cohort(vsi, true)
    }

    fn unsettled(&self, vsi: &Instance) -> Option<Objection> {
        use InstanceStatus::{Failed, Pending, Running, Starting, Stopped};
        let why = "It is kept until it reaches a status by which it can be judged.";
        (!matches!(vsi.status, Pending | Starting | Running | Stopped | Failed))
            .then(|| Objection::new(Verdict::EvidenceUnavailable, why))
    }

    fn exhausted(&self) -> Option<Objection> {
        let why = "It is already the replacement, and there is no second one, so a person must act. \
                   Find the cause with `vsictl explain` and the serial console, put it right, and delete the Machine.";
        (!self.replacement_is_unspent()).then(|| Objection::new(Verdict::ReplacementExhausted, why))
    }

    pub(super) fn disabled(&self) -> Option<Objection> {
        let why = if self.machine.is_control_plane() {
            "A control-plane Machine is never replaced.".into()
        } else if self.is_adopted() {
            "An adopted VSI is never replaced, and this one was there before the Machine was created or restored, \
             was found by its name, or was not watched at its deadline."
                .into()
        } else if let Some(cause) = &self.unreadable_settings {
            format!("Replacement is suspended: {cause}.")
        } else if self.settings.replacement == ReplacementMode::Disabled {
            "Replacement is disabled by the setting `replacement`.".into()
        } else {
            return None;
        };
        Some(Objection::new(
            Verdict::ReplacementDisabled,
            format!("{why} Look at its serial console, or delete the Machine."),
        ))
    }

    fn without_ignition(&self, vsi: &Instance) -> Result<Option<Objection>, Need> {
        let never_ran = vsi.status == InstanceStatus::Failed && self.record.vsi.as_ref().is_some_and(|vsi| !vsi.ran);
        if never_ran || self.settings.replacement == ReplacementMode::Always {
            return Ok(None);
        }
        // User data that is missing or unusable blocks the successor, which is told further down.
        let local = self.user_data()?.as_ref().is_ok_and(|data| data.source.is_none() && data.problem.is_none());
        let why = "Its user data fetches no remote Ignition config, so a new VSI is unlikely to do better. \
                   Set `replacement` to `always` to have it replaced all the same.";
        Ok(local.then(|| Objection::new(Verdict::ReplacementDisabled, why)))
    }

    fn window_closed(&self) -> Option<Objection> {
        let created =
            self.machine.metadata.creation_timestamp.filter(|_| self.seen.options.joining == Joining::NodeLink)?;
        let closes = later(created, APPROVAL_WINDOW);
        (self.deadline(self.seen.now) > closes).then(|| {
            let why = format!(
                "A new VSI could come too late: this Machine's certificate is approved only until {}. Delete the Machine.",
                stamp(closes)
            );
            Objection::new(Verdict::ApprovalWindowClosed, why)
        })
    }

    pub(super) fn hold(&self) -> Option<Objection> {
        let until = self.settings.hold_until.filter(|until| self.seen.now < *until)?;
        Some(Objection::until(until, format!("It is kept until {}, as {} asks.", stamp(until), annotation::HOLD_UNTIL)))
    }

    fn cohort(&self, vsi: &Instance, reserve: bool) -> Result<Ruling, Need> {
        // Without its Secret a Machine's cohort is unknown, and it is blocked anyway.
        let Ok(data) = self.user_data()? else { return Ok(Ok(true)) };
        let spec = &self.seen.reading.spec;
        let admission = match &self.seen.facts.admission {
            Some((reserved, admission)) if *reserved || !reserve => admission,
            _ => {
                let candidate = Candidate {
                    machine: self.machine.key(),
                    cohort: CohortKey::new(&self.machine, spec, data.source.clone()),
                    secret: spec.user_data_secret.clone(),
                    deadline: self.deadline(vsi.created_at),
                    period: self.settings.boot_deadline,
                    slots: self.settings.trial_slots,
                };
                return Err(Need::Admission { candidate: Box::new(candidate), reserve });
            }
        };
        let source = data.source.as_deref().unwrap_or("none");
        let cohort = format!("zone {}, image {} and Ignition source {source}", spec.zone, spec.image);
        Ok(match admission {
            Ok(Admission::Trial) => Ok(true),
            Ok(Admission::Released(from)) if self.seen.now >= *from => Ok(false),
            Ok(Admission::Released(from)) => Err(Objection::until(
                *from,
                format!(
                    "Another machine with {cohort} has joined since. This one has until {} to boot by itself.",
                    stamp(*from)
                ),
            )),
            // The message names the first trials and no time, so that a further trial does not rewrite every held Machine.
            Ok(Admission::Held { trials, next }) => Err(Objection::until(
                *next,
                format!(
                    "Others with {cohort} are stuck too, so its one replacement is saved until one of them joins. \
                     On trial: {}. Check that source, the image and the zone's network.",
                    trials
                        .iter()
                        .take(self.settings.trial_slots.min(10) as usize)
                        .cloned()
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
            )),
            Err(error) => {
                Err(Objection::new(Verdict::EvidenceUnavailable, format!("Its cohort cannot be read: {error}.")))
            }
        })
    }

    pub(super) fn blocked(&self, vsi: &Instance, max_age: Duration) -> Result<Option<Objection>, Need> {
        if vsi.suspended {
            let why = "IBM has suspended it, so it cannot be deleted. Ask IBM's support.";
            return Ok(Some(Objection::new(Verdict::ReplacementBlocked, why)));
        }
        Ok(self.obstacle(max_age, Some(vsi))?.map(|error| {
            Objection::new(
                Verdict::ReplacementBlocked,
                format!("It is kept, as no successor could be built: {}", advise(&error)),
            )
        }))
    }
}
