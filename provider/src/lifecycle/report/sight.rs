//! The wording of what the probe and the console have shown.

use crate::boot::{Answer, Answers, Diagnosis, PortAnswer};
use crate::cloud::ErrorKind;
use crate::lifecycle::console::{Link, Listening};
use crate::lifecycle::host::HostError;

pub(super) const WAYS_OUT: &str = "let this host reach the guests' ports, or give the API key the Console Administrator \
                                   role, or run with `--boot-check none` to stop watching boots";

/// One sentence on what a probe found.
pub fn probed(answers: &Answers) -> String {
    let port = |PortAnswer { port, answer }: &PortAnswer| match answer {
        Answer::Ssh => format!("sshd answered on port {port}"),
        Answer::Tls => format!("a kubelet answered on port {port}"),
        Answer::Refused => format!("port {port} refused"),
        Answer::Silent => format!("port {port} was silent"),
    };
    let meaning = match answers {
        _ if answers.has(Answer::Tls) => "",
        _ if answers.has(Answer::Ssh) => ", and no kubelet answered",
        _ if answers.has(Answer::Refused) => ", so the real root is not up, or is rebooting",
        _ => ", so the guest has no network or the way to it is blocked",
    };
    format!("At the probe, {}{meaning}.", answers.0.iter().map(port).collect::<Vec<_>>().join(" and "))
}

pub(super) fn diagnosed(diagnosis: &Diagnosis) -> String {
    let quoted: Vec<_> = diagnosis.lines.iter().map(|line| format!("`{line}`")).collect();
    let lines = if quoted.is_empty() { String::new() } else { format!("The console shows: {}.", quoted.join(", ")) };
    let sentences = [diagnosis.finding(), lines, diagnosis.advice().into()];
    sentences.into_iter().filter(|sentence| !sentence.is_empty()).collect::<Vec<_>>().join(" ")
}

/// What a console has shown, or why nothing was heard, and why its log could not be kept.
pub(crate) fn console_summary(diagnosis: Option<&Diagnosis>, heard: &Listening, unkept: Option<&HostError>) -> String {
    let mut summary = match (diagnosis, &heard.link) {
        (Some(diagnosis), _) => diagnosed(diagnosis),
        (None, Link::Opening) => "The console was not listened to.".into(),
        (None, _) if heard.since.is_none() => "The console was not listened to.".into(),
        (None, Link::Open | Link::Closed) => "The console was silent, which proves nothing.".into(),
        (None, Link::NoSeat) => "The console could not be seen, as too many others were open.".into(),
        (None, Link::Failed(error)) => match error.kind {
            ErrorKind::Denied => {
                "The console could not be seen: the API key lacks the Console Administrator role.".into()
            }
            ErrorKind::Conflict => "The console could not be seen, as someone was using it.".into(),
            _ => format!("The console could not be seen: {error}."),
        },
    };
    summary.extend(unkept.map(|error| format!(" Its log could not be kept: {error}.")));
    summary
}
