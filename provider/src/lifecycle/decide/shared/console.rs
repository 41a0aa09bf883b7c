//! When to sample a console, and what to keep of a VSI that may soon be gone.

use std::time::Duration;

use super::timing::BRISK;
use super::{Found, Inputs, Policy, Update, signs};
use crate::clock::{between, later};
use crate::cloud::{ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::console::{Sample, Sampling};
use crate::lifecycle::report::console_summary;
use crate::lifecycle::{Action, Evidence, Need, Next};
use crate::machine::{BootSign, ConsoleNote, Record, SignSource};

/// A sample starts this long before the deadline and takes half of it: enough for one of Ignition's 30-second timeouts.
const LEAD: Duration = Duration::from_secs(90);

/// `None` where no sample is wanted.
fn sampling<'a>(input: &Inputs<'a>, out: &Update, id: &str) -> Result<Option<&'a Sampling>, Need> {
    if out.record.has_sign(id) || out.has_joined() || !input.options.sample_consoles {
        return Ok(None);
    }
    let sampling = input.facts.console.as_ref().ok_or_else(|| Need::Console(id.into()))?;
    // One sample is enough, but a pass on a stale copy can take another, and a sign in that counts.
    let ignited = matches!(sampling, Sampling::Taken(Ok(transcript)) if transcript.ignited);
    Ok((ignited || out.record.console.is_none()).then_some(sampling))
}

/// Notes what a finished sample shows. The first time round, that ends in having it kept.
pub(crate) fn collect_sample(input: &Inputs, out: &mut Update, vsi: &Instance) -> Result<Option<Next>, Need> {
    let Some(Sampling::Taken(sample)) = sampling(input, out, &vsi.id)? else { return Ok(None) };
    let Some(kept) = &input.facts.kept else {
        return Ok(Some(Next::Act(Action::KeepEvidence(evidence(input, vsi, Some(sample))))));
    };
    let summary = console_summary(Some(sample), kept.as_ref().err());
    out.record.console = Some(ConsoleNote { at: input.time.timestamp(), summary });
    note_ignition(input, out, &vsi.id, sample);
    Ok(None)
}

/// Notes a sign in a finished sample of a VSI that cannot be read, as the sample would not outlive this process.
pub(crate) fn note_unseen(input: &Inputs, out: &mut Update) -> Result<(), Need> {
    if let Some(id) = out.record.vsi.as_ref().map(|vsi| vsi.id.clone())
        && let Some(Sampling::Taken(sample)) = sampling(input, out, &id)?
    {
        note_ignition(input, out, &id, sample);
    }
    Ok(())
}

fn note_ignition(input: &Inputs, out: &mut Update, id: &str, sample: &Sample) {
    if sample.as_ref().is_ok_and(|transcript| transcript.ignited) {
        signs::note(out, None, BootSign::new(id, SignSource::Console, "", input.time.timestamp()));
    }
}

/// Fits the sampling into a wait. A replacement that is due is never put off for it.
pub(crate) fn sample_meanwhile(
    input: &Inputs,
    policy: &Policy,
    out: &Update,
    next: Next,
    Found { vsi, location, .. }: &Found,
) -> Result<Next, Need> {
    if !matches!(next, Next::Wait(..)) || vsi.status != InstanceStatus::Running {
        return Ok(next);
    }
    let lead = LEAD.min(policy.settings.boot_deadline / 2);
    let until_start = between(later(input.time.cautious_now(), lead), policy.deadline(vsi.created_at));
    Ok(match sampling(input, out, &vsi.id)? {
        Some(Sampling::NotStarted) if until_start.is_zero() => {
            Next::Act(Action::Listen { location: location.clone(), id: vsi.id.clone(), listen: lead / 2 })
        }
        Some(Sampling::NotStarted) => next.no_later_than(later(input.time.now, until_start)),
        Some(Sampling::Listening) => next.no_later_than(later(input.time.now, BRISK)),
        Some(Sampling::Taken(_)) | None => next,
    })
}

/// What to keep of a VSI that is deleted without a console sample, which would have been kept already.
pub(crate) fn unsampled_evidence(input: &Inputs, record: &Record, vsi: &Instance) -> Option<Box<Evidence>> {
    (record.deletion.is_none() && record.console.is_none()).then(|| evidence(input, vsi, None))
}

fn evidence(input: &Inputs, vsi: &Instance, sample: Option<&Sample>) -> Box<Evidence> {
    Box::new(Evidence {
        namespace: input.machine.metadata.namespace.clone(),
        machine: input.machine.name().into(),
        instance_id: vsi.id.clone(),
        created_at: vsi.created_at,
        taken_at: input.time.timestamp(),
        status: vsi.status.to_string(),
        status_reasons: vsi.reasons.clone(),
        summary: console_summary(sample, None),
        console: sample.and_then(|sample| Some(sample.as_ref().ok()?.tail.clone())).unwrap_or_default(),
        console_denied: Some(matches!(sample, Some(Err(error)) if error.kind == ErrorKind::Denied)),
    })
}
