//! When to listen to a console, what to store of it, and what to keep of a VSI that may soon be gone.

use std::time::Duration;

use super::timing::{QUICK, RECENT, USUAL_CHANGE};
use super::{Found, Inputs, Policy, Stop, Update, keep, signs};
use crate::boot::{Cause, Diagnosis, Stage};
use crate::clock::later;
use crate::cloud::{ErrorKind, Instance, InstanceStatus};
use crate::lifecycle::console::{Link, Listening};
use crate::lifecycle::facts::Wish;
use crate::lifecycle::report::console_summary;
use crate::lifecycle::{Action, Evidence, Need, Next};
use crate::machine::{BootSign, ConsoleNote, Record, SignSource};

/// `None` once the guest has shown a sign of boot, and in an engine that opens no consoles.
fn listening<'a>(input: &Inputs<'a>, out: &Update, id: &str, wish: Wish) -> Result<Option<&'a Listening>, Need> {
    if out.record.has_sign(id) || out.has_joined() || !input.options.sample_consoles {
        return Ok(None);
    }
    input.facts.console.as_ref().map(Some).ok_or_else(|| Need::Console { id: id.into(), wish })
}

/// Whoever holds a Machine wants to look at it, and a console takes one listener.
fn may_listen(input: &Inputs, policy: &Policy) -> bool {
    policy.settings.console && keep::hold(input, policy).is_none()
}

/// This comes first in a pass, which may end before it has found a VSI.
pub(crate) fn free_if_wanted(input: &Inputs, policy: &Policy) -> Result<(), Need> {
    if may_listen(input, policy) || input.facts.hung_up { Ok(()) } else { Err(Need::HangUp) }
}

/// Listens, and stores what is news. Where the log is worth keeping, that comes first.
pub(crate) fn follow(input: &Inputs, policy: &Policy, out: &mut Update, found: &Found) -> Result<(), Stop> {
    let Found { vsi, location, .. } = found;
    let is_running = vsi.status == InstanceStatus::Running;
    let is_on = is_running || vsi.status == InstanceStatus::Starting;
    let wish = match is_on && may_listen(input, policy) {
        true => Wish::Listen { location: location.clone(), created_at: vsi.created_at, is_running },
        false => Wish::HangUp,
    };
    let deadline = policy.boot_deadline(&out.record, vsi.created_at);
    let is_overdue = input.time.cautious_now() >= deadline;
    let Some(heard) = listening(input, out, &vsi.id, wish)? else {
        // An engine that opens no consoles goes by what another listener has noted.
        if !out.record.has_sign(&vsi.id) && !out.has_joined() {
            note_boot(input, out, &vsi.id, &Listening::default(), is_overdue)?;
        }
        return Ok(());
    };
    let stored = out.record.console.as_ref();
    let stored_diagnosis = stored.and_then(|note| note.diagnosis.as_ref());
    let news = heard.diagnosis.as_ref().filter(|live| is_news(live, heard, stored_diagnosis, is_overdue));
    let has_tried = heard.since.is_some() && heard.link != Link::Opening;
    let is_last_look = is_overdue && has_tried && stored.is_none_or(|note| note.at < deadline && made(heard, note));
    if news.is_none() && !is_last_look {
        note_user_data(input, out)?;
        return Ok(note_boot(input, out, &vsi.id, heard, is_overdue)?);
    }

    let diagnosis = news.or(stored_diagnosis).cloned();
    // A healthy boot leaves no evidence, which would push out that of stuck ones.
    let is_worth_keeping = is_overdue || diagnosis.iter().chain(stored_diagnosis).any(Diagnosis::is_fault);
    let unkept = match &input.facts.kept {
        None if is_worth_keeping => return Err(Action::KeepEvidence(evidence(input, vsi, heard, diagnosis)).into()),
        kept => kept.as_ref().and_then(|kept| kept.as_ref().err()),
    };
    let summary = console_summary(diagnosis.as_ref(), heard, unkept);
    out.record.console = Some(ConsoleNote { at: input.time.timestamp(), summary, diagnosis });
    note_user_data(input, out)?;
    Ok(note_boot(input, out, &vsi.id, heard, is_overdue)?)
}

/// Where someone else created the VSI, this is the earliest user data that can be told from a mended one.
fn note_user_data(input: &Inputs, out: &mut Update) -> Result<(), Need> {
    if out.record.user_data.is_none() && out.record.diagnosis().is_some_and(Diagnosis::is_fault) {
        out.record.user_data = input.fingerprint()?;
    }
    Ok(())
}

/// Whether `live` should take the place of `stored`. Ignition's retries, and a healthy boot's stages, should cost no write.
fn is_news(live: &Diagnosis, heard: &Listening, stored: Option<&Diagnosis>, is_overdue: bool) -> bool {
    let gist = |it: &Diagnosis| (it.stage, it.cause, it.ignited, it.new_vsi_helps);
    let is_final = !live.new_vsi_helps || live.got_no_config();
    match stored {
        Some(stored) if gist(stored) == gist(live) => false,
        _ if live.ignited => true,
        // After a restart the log begins anew, and lacks the lines that were printed once.
        Some(stored) if stored.got_no_config() && !live.got_no_config() => false,
        Some(stored) if stored.is_fault() && !live.is_fault() && live.stage <= stored.stage => false,
        // Errors can take turns, as when a load balancer has one bad member.
        Some(_) if heard.is_repeat => heard.steady_for >= USUAL_CHANGE,
        None if live.cause == Cause::None && !live.is_fault() => is_overdue,
        // Every boot fails to fetch until it has its lease.
        _ => is_final || is_overdue || heard.steady_for >= RECENT,
    }
}

/// Whether the note came from this very log. If not, the evidence that was kept with it has a head which this log lacks.
fn made(heard: &Listening, note: &ConsoleNote) -> bool {
    heard.since.is_some_and(|since| since.timestamp() <= note.at.timestamp())
}

/// Notes a sign on the console of a VSI that cannot be read or is going, as the log would not outlive this process.
pub(crate) fn note_unseen(input: &Inputs, out: &mut Update, id: &str) -> Result<(), Need> {
    listening(input, out, id, Wish::AsItIs)?.map_or(Ok(()), |heard| note_boot(input, out, id, heard, false))
}

fn note_boot(input: &Inputs, out: &mut Update, id: &str, heard: &Listening, is_overdue: bool) -> Result<(), Need> {
    let Some(live) = heard.diagnosis.as_ref().or(out.record.diagnosis()) else { return Ok(()) };
    // The real root runs, and the lines that could show that it lacks its config have not come.
    let is_up = is_overdue && matches!(live.stage, Stage::FirstBoot | Stage::Booted) && !live.is_fault();
    // An image without Ignition is what user data for cloud-init is meant for.
    let is_other_os = live.stage == Stage::OtherOs && live.cause == Cause::None && live.at_login;
    if live.ignited || is_up || (is_other_os && !input.expects_ignition()?) {
        signs::note(out, None, BootSign::new(id, SignSource::Console, "", input.time.timestamp()));
    }
    Ok(())
}

/// Nothing wakes a pass for a line on the console, which must be in the status within 30 seconds.
pub(crate) fn look_in_time(input: &Inputs, out: &Update, vsi: &Instance, next: Next) -> Next {
    let interval = match input.facts.console.as_ref().filter(|_| !out.record.has_sign(&vsi.id)) {
        Some(Listening { link: Link::Opening, .. }) => QUICK,
        Some(Listening { link, .. }) if link.failed_with(ErrorKind::Denied) => Duration::MAX,
        Some(Listening { since: Some(_), .. }) => RECENT,
        _ => Duration::MAX,
    };
    next.no_later_than(later(input.time.now, interval))
}

/// What to keep of a VSI at its first delete, unless the evidence that was kept before says more.
pub(crate) fn last_evidence(input: &Inputs, record: &Record, vsi: &Instance) -> Option<Box<Evidence>> {
    let heard = input.facts.console.clone().unwrap_or_default();
    let is_kept = |note: &ConsoleNote| !made(&heard, note) || input.facts.kept == Some(Ok(()));
    let diagnosis = record.diagnosis().or(heard.diagnosis.as_ref()).cloned();
    (record.deletion.is_none() && !record.console.as_ref().is_some_and(is_kept))
        .then(|| evidence(input, vsi, &heard, diagnosis))
}

/// The pass adds the log itself.
fn evidence(input: &Inputs, vsi: &Instance, heard: &Listening, diagnosis: Option<Diagnosis>) -> Box<Evidence> {
    Box::new(Evidence {
        namespace: input.machine.metadata.namespace.clone(),
        machine: input.machine.name().into(),
        instance_id: vsi.id.clone(),
        created_at: vsi.created_at,
        taken_at: input.time.timestamp(),
        status: vsi.status.to_string(),
        status_reasons: vsi.reasons.clone(),
        summary: console_summary(diagnosis.as_ref(), heard, None),
        diagnosis,
        console: String::new(),
        console_denied: Some(heard.link.failed_with(ErrorKind::Denied)),
    })
}
