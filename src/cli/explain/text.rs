//! The explanation for people.

use ibmcloud_provider::{Time, stamp};

use super::picture;
use crate::cli::diagnose;
use crate::cluster::Unreadable;
use crate::diagnose::Manager;
use crate::diagnose::explain::{Next, Report};
use crate::output::{age, clean};

const TIMELINE_ENTRIES: usize = 20;
const TIMELINE_WIDTH: usize = 140;

pub(super) fn render(report: &Report, head: usize, tail: usize) -> String {
    let now = report.now;
    let mut summary: Vec<String> = report.message.split_inclusive(". ").map(String::from).collect();
    if report.exists && !matches!(report.unreadable, Some(Unreadable::Copy(_))) {
        let phase = report.phase.map_or("No phase yet".into(), |phase| format!("Phase {phase}"));
        summary.push(match report.managed_by {
            Manager::GoProvider => {
                format!("{phase}. The Go provider is in charge; any verdict here is what this provider would say.")
            }
            Manager::OtherProvider => {
                format!("{phase}. It is of another platform, and judged by Nodes and CSRs alone.")
            }
            _ => format!("{phase}, in namespace {}.", report.namespace),
        });
    }
    let mut sections = vec![
        section(&format!("machine/{}: {}", report.name, report.headline), "", summary),
        diagnosis(report),
        section("What to do", "- ", &report.advice),
        section("What happens next", "- ", report.next.iter().map(|next| next_line(next, now))),
        clocks(report),
        timeline(report, now),
        section("Evidence seen", "- ", &report.seen),
        section("Evidence that could not be had", "- ", &report.unseen),
    ];
    for kept in report.evidence.iter().filter(|kept| !kept.console.is_empty() && (head > 0 || tail > 0)) {
        let title = format!("Console of VSI {} at {}", kept.instance_id, stamp(kept.taken_at));
        sections.push(section(&title, "| ", ends(&kept.console, head, tail)));
    }
    // A Machine with nothing to say still has its headline.
    let headline = sections.remove(0);
    let rest = sections.into_iter().filter(|section| section.contains('\n'));
    [headline].into_iter().chain(rest).collect::<Vec<_>>().join("\n\n")
}

fn diagnosis(report: &Report) -> String {
    let text = report.diagnosis.as_ref().map(diagnose::text).unwrap_or_default();
    text.lines().filter(|line| !line.is_empty()).fold("Diagnosis".into(), |all, line| format!("{all}\n  {line}"))
}

/// Not a [`section`], as that would squeeze the spaces.
fn clocks(report: &Report) -> String {
    let lines = picture::draw(&report.milestones, &report.clocks, report.now);
    lines.iter().fold("Clocks".into(), |all, line| format!("{all}\n  {line}"))
}

/// The first and the last lines of `log`.
fn ends(log: &str, head: usize, tail: usize) -> Vec<String> {
    let mut lines: Vec<String> = log.lines().map(String::from).collect();
    let hidden = head..lines.len().saturating_sub(tail);
    if hidden.len() > 1 {
        let gap = format!("[{} stored lines are not shown; see --head and --tail]", hidden.len());
        lines.splice(hidden, [gap]);
    }
    lines
}

pub(super) fn section(title: &str, bullet: &str, lines: impl IntoIterator<Item: std::fmt::Display>) -> String {
    clean(title) + &lines.into_iter().map(|line| format!("\n  {bullet}{}", clean(line))).collect::<String>()
}

pub(super) fn relative(time: Time, now: Time) -> String {
    if time > now { format!("in {}", age(now, time)) } else { format!("{} ago", age(time, now)) }
}

fn next_line(next: &Next, now: Time) -> String {
    let show = |time| format!("{} ({})", stamp(time), relative(time, now));
    match (next.forecast, next.time) {
        (Some(forecast), _) => forecast.describe(show),
        (None, Some(time)) => format!("{}: {}", show(time), next.message),
        (None, None) => next.message.clone(),
    }
}

fn timeline(report: &Report, now: Time) -> String {
    let skipped = report.timeline.len().saturating_sub(TIMELINE_ENTRIES);
    let mut text = String::from("Timeline");
    text.extend((skipped > 0).then(|| format!(" (without the first {skipped} entries, which -o json has)")));
    for entry in report.timeline.iter().skip(skipped) {
        let (mark, ago) = (if entry.warning { '!' } else { ' ' }, relative(entry.time, now));
        let message = ibmcloud_provider::text::printable(&entry.message, TIMELINE_WIDTH);
        text += &format!("\n  {} {ago:>8} {mark} {message}", stamp(entry.time));
    }
    text
}
