//! What an event says of a Machine, and what it leaves out.

use ibmcloud_provider::boot::{Cause, Diagnosis};
use ibmcloud_provider::lifecycle::{Decision, Reason, probe_summary};
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{ConsoleNote, Machine, Note, Record, SignSource, Verdict};
use ibmcloud_provider::text::printable;
use serde_json::{Value, json};

use crate::cluster::RecordedEvent;
use crate::diagnose::assessment::Assessment;
use crate::diagnose::go::Forecast;
use crate::diagnose::inspector::vsi_id;
use crate::health::Trouble;

/// The most that readers of events show.
const MESSAGE_CHARS: usize = 1024;
const QUOTE_CHARS: usize = 200;

/// What makes one event differ from another. Wording, and the stages of a boot, do not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Gist {
    /// The health, or else the verdict.
    pub reason: String,
    pub is_warning: bool,
    verdict: Option<Verdict>,
    vsi: Option<String>,
    sign: Option<SignSource>,
    cause: Option<Cause>,
    /// The console was tried, and nothing was heard.
    is_unheard: bool,
}

impl Gist {
    /// None if there is nothing to say. A cloud that does not answer is the watcher's trouble, and not every Machine's.
    pub(super) fn of(assessment: &Assessment) -> Option<Self> {
        let machine = &assessment.machine;
        let (verdict, health) = (machine.verdict(), Trouble::of(machine));
        if machine.is_deleting() || (assessment.inconclusive.is_some() && assessment.instance.is_none()) {
            return None;
        }
        let reason = health.map(|it| it.to_string()).or(verdict.map(|it| it.to_string()))?;
        let is_warning = health.is_some_and(|it| it != Trouble::PoolMembersUpdating)
            || machine.status.condition(condition::NODE_JOINED).is_some_and(|it| it.severity == "Warning")
            || machine.record().is_ok_and(|record| fault(&record).is_some());
        Some(Self::new(reason, is_warning, verdict, machine))
    }

    /// That of an earlier event, whose record `watched` has.
    pub(super) fn of_event(event: &RecordedEvent, watched: &Machine) -> Self {
        let verdict = Verdict::ALL.iter().copied().find(|verdict| verdict.to_string() == event.reason);
        Self::new(event.reason.clone(), event.warning, verdict, watched)
    }

    fn new(reason: String, is_warning: bool, verdict: Option<Verdict>, machine: &Machine) -> Self {
        let record = machine.record().unwrap_or_default();
        let cause = fault(&record).map(|fault| fault.cause);
        let is_unheard = record.console.is_some_and(|note| note.diagnosis.is_none());
        let (vsi, sign) = (record.vsi.map(|vsi| vsi.id), record.boot.map(|sign| sign.source));
        Self { reason, is_warning, verdict, vsi, sign, cause, is_unheard }
    }

    pub(super) fn is_well(&self) -> bool {
        !self.is_warning && self.reason == Verdict::Joined.to_string()
    }
}

/// What stops the boot, as the console shows it. A join outdates that.
fn fault(record: &Record) -> Option<&Diagnosis> {
    record.standing_diagnosis().filter(|diagnosis| diagnosis.is_fault() && record.joined_at.is_none())
}

/// The words and the record for an event about one assessment.
pub(super) struct Notice<'a> {
    pub assessment: &'a Assessment,
    pub forecast: Forecast,
    /// The user data was at hand, and so was hidden in what the guest and IBM Cloud said. If not, neither is quoted:
    /// more people may read events and logs than Secrets.
    pub may_quote: bool,
}

impl Notice<'_> {
    /// The cause and the next step, and then what the Go provider will do.
    pub(super) fn verdict(&self, gist: &Gist) -> String {
        if gist.is_well() {
            return printable(&self.cause(), MESSAGE_CHARS);
        }
        self.with_command(&self.cause(), &format!(" {}", self.forecast))
    }

    pub(super) fn warning(&self) -> String {
        self.with_command(&format!("{} This provider would keep it. {}", self.forecast, self.cause()), "")
    }

    /// Only `body` is cut to fit.
    fn with_command(&self, body: &str, end: &str) -> String {
        let key = self.assessment.machine.key();
        let end = format!("{end} For more, run `oc vsi explain {} -n {}`.", key.name, key.namespace);
        printable(body, MESSAGE_CHARS.saturating_sub(end.chars().count())) + &end
    }

    fn cause(&self) -> String {
        cause(self.assessment, self.may_quote)
    }

    /// The record with which the Machine was judged.
    pub(super) fn record(&self) -> Option<String> {
        let machine = &self.assessment.machine;
        let text = machine.metadata.annotations.get(annotation::RECORD)?;
        let Some(note) = machine.record().ok()?.console.filter(|_| !self.may_quote).map(without_lines) else {
            return Some(text.clone());
        };
        let mut record: Value = serde_json::from_str(text).ok()?;
        record.as_object_mut()?.insert("console".into(), json!(note));
        Some(record.to_string())
    }
}

pub(super) fn cause(assessment: &Assessment, may_quote: bool) -> String {
    let record = assessment.machine.record().unwrap_or_default();
    let with_reasons = assessment.instance.as_ref().filter(|vsi| !vsi.reasons.is_empty());
    match (fault(&record).filter(|_| Trouble::of(&assessment.machine).is_none()), with_reasons) {
        (Some(fault), _) => {
            let line = fault.lines.last().filter(|_| may_quote);
            let quote = line.map(|line| format!(" The console shows: `{}`.", printable(line, QUOTE_CHARS)));
            format!("{} {}{}", fault.finding(), fault.advice(), quote.unwrap_or_default())
        }
        (_, Some(vsi)) if !may_quote => {
            format!("VSI {} is {}. Look in IBM Cloud for the reason.", vsi.id, vsi.status)
        }
        (_, None) if assessment.is_stuck => overdue(assessment, &record),
        _ if may_quote => assessment.finding(),
        _ => without_console(assessment).finding(),
    }
}

pub(super) fn without_lines(mut note: ConsoleNote) -> ConsoleNote {
    note.summary = unquoted(&note);
    note.diagnosis.iter_mut().for_each(|diagnosis| diagnosis.lines.clear());
    note
}

/// Lacking the user data is the default in a pod, so the refusal must not take the place of what was seen.
fn overdue(assessment: &Assessment, record: &Record) -> String {
    let vsi = vsi_id(&assessment.machine).unwrap_or_default();
    let probe = if record.probe.0.is_empty() { String::new() } else { probe_summary(&record.probe) };
    let console = record.console.as_ref().map(unquoted).unwrap_or_default();
    format!(
        "VSI {vsi} is overdue and has shown no sign of boot. {probe} {console} \
         The watcher cannot read the user data, so it cannot tell whether a new VSI could be built."
    )
}

/// The summary of a console, without any of its lines.
fn unquoted(note: &ConsoleNote) -> String {
    let said = |it: &Diagnosis| format!("{} {}", it.finding(), it.advice()).trim_end().into();
    note.diagnosis.as_ref().map_or_else(|| note.summary.clone(), said)
}

fn without_console(decision: &Decision) -> Decision {
    let mut decision = decision.clone();
    for reason in decision.reasons.values_mut() {
        let notes = match reason {
            Reason::Booting { notes, .. } | Reason::Booted { notes, .. } => notes,
            Reason::Kept { finding: Some(finding), .. }
            | Reason::Replacing { finding: Some(finding), .. }
            | Reason::FailedToJoin(finding) => &mut finding.notes,
            _ => continue,
        };
        notes.retain(|note| !matches!(note, Note::Console(_)));
    }
    decision
}
