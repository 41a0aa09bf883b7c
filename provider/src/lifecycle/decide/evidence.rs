//! When to sample a console, and what to keep of a VSI that may soon be gone.

use std::time::Duration;

use super::Draft;
use super::signs::Signs;
use super::timing::BRISK;
use crate::boot::transcript::Transcript;
use crate::clock::{between, later};
use crate::cloud::{CloudError, ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::Evidence;
use crate::lifecycle::console::Sampling;
use crate::lifecycle::facts::{Action, Need, Then};
use crate::machine::{BootSign, ConsoleNote, Location};

/// A sample starts this long before the deadline and takes half of it: enough for one of Ignition's 30-second timeouts.
const LEAD: Duration = Duration::from_secs(90);

fn summarise(sample: &Result<Transcript, CloudError>) -> String {
    match sample {
        Ok(transcript) => transcript.summary(),
        Err(error) if error.kind == ErrorKind::Denied => {
            "The console could not be seen, for want of the Console Administrator role.".into()
        }
        Err(error) if error.kind == ErrorKind::Conflict => {
            "The console could not be seen, as someone was using it.".into()
        }
        Err(error) => format!("The console could not be seen: {error}."),
    }
}

impl<'a> Draft<'a> {
    /// `None` where no sample is wanted.
    fn sampling(&self, id: &str) -> Result<Option<&'a Sampling>, Need> {
        if self.has_sign(id) || self.machine.has_joined(&self.record) || !self.seen.options.sample_consoles {
            return Ok(None);
        }
        let sampling = self.seen.facts.console.as_ref().ok_or_else(|| Need::Console(id.into()))?;
        // One sample is enough, but a pass on a stale copy can take another, and a sign in that counts.
        let ignited = matches!(sampling, Sampling::Taken(Ok(transcript)) if transcript.ignited);
        Ok((ignited || self.record.console.is_none()).then_some(sampling))
    }

    /// Notes what a finished sample shows. The first time round, that ends in having it kept.
    pub(super) fn collect_sample(&mut self, vsi: &Instance) -> Result<Option<Then>, Need> {
        let Some(Sampling::Taken(sample)) = self.sampling(&vsi.id)? else { return Ok(None) };
        let mut summary = summarise(sample);
        match &self.seen.facts.kept {
            None => {
                let tail = sample.as_ref().map(|transcript| transcript.tail.clone()).unwrap_or_default();
                return Ok(Some(Then::Act(Action::Keep(self.evidence(vsi, summary, tail)))));
            }
            Some(Ok(())) => {}
            Some(Err(error)) => summary = format!("{summary} The sample could not be kept: {error}."),
        }
        let at = self.timestamp();
        self.record.console = Some(ConsoleNote { at, summary });
        self.note_ignition(&vsi.id, sample);
        Ok(None)
    }

    /// The signs of a VSI that cannot be read. A finished sample is among them, as it would not outlive this process.
    pub(super) fn signs_while_unseen(&mut self) -> Result<Signs, Need> {
        self.note_signs_without_record()?;
        if let Some(id) = self.record.vsi.as_ref().map(|vsi| vsi.id.clone())
            && let Some(Sampling::Taken(sample)) = self.sampling(&id)?
        {
            self.note_ignition(&id, sample);
        }
        self.signs(None, false)
    }

    fn note_ignition(&mut self, id: &str, sample: &Result<Transcript, CloudError>) {
        if sample.as_ref().is_ok_and(|transcript| transcript.ignited) {
            let at = self.timestamp();
            self.note_sign(BootSign { vsi: id.into(), source: BootSign::CONSOLE.into(), node: String::new(), at });
        }
    }

    /// Fits the sampling into a wait. A replacement that is due is never put off for it.
    pub(super) fn sample_meanwhile(&self, then: Then, vsi: &Instance, location: &Location) -> Result<Then, Need> {
        if !matches!(then, Then::Wait(..)) || vsi.status != InstanceStatus::Running {
            return Ok(then);
        }
        let lead = LEAD.min(self.settings.boot_deadline / 2);
        let until_start = between(later(self.cautious_now(), lead), self.deadline(vsi.created_at));
        Ok(match self.sampling(&vsi.id)? {
            Some(Sampling::NotStarted) if until_start.is_zero() => {
                Then::Act(Action::Listen { location: location.clone(), id: vsi.id.clone(), listen: lead / 2 })
            }
            Some(Sampling::NotStarted) => then.no_later_than(later(self.seen.now, until_start)),
            Some(Sampling::Listening) => then.no_later_than(later(self.seen.now, BRISK)),
            Some(Sampling::Taken(_)) | None => then,
        })
    }

    /// What to keep of a VSI that is deleted without a console sample, which would have been kept already.
    pub(super) fn parting_evidence(&self, vsi: &Instance) -> Option<Box<Evidence>> {
        let first_request = self.record.deletion.is_none() && self.record.console.is_none();
        first_request.then(|| self.evidence(vsi, "The console was not sampled.".into(), String::new()))
    }

    fn evidence(&self, vsi: &Instance, summary: String, console: String) -> Box<Evidence> {
        Box::new(Evidence {
            namespace: self.machine.metadata.namespace.clone(),
            machine: self.machine.name().into(),
            instance_id: vsi.id.clone(),
            created_at: vsi.created_at,
            taken_at: self.timestamp(),
            status: vsi.status.to_string(),
            status_reasons: vsi.reasons.clone(),
            summary,
            console,
        })
    }
}
