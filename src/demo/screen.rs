//! What is shown while the demo runs: lines, and on a terminal a board beneath them.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal as _};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use console::Term;
use ibmcloud_provider::machine::Verdict;
use ibmcloud_provider::{Time, between};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::incident::Incident;
use super::inputs::Inputs;
use super::tracker::{StatusChange, TrackedMachine, Tracker};
use super::wording::{Label, minutes, shorten, wrap};
use crate::output::{self, Format, spooled};
use crate::standalone::BootCheck;

/// More Machines than this with the same change share a line.
const MOST_ALIKE: usize = 3;
/// A larger fleet is counted on the board, and not listed.
const MOST_ROWS: usize = 8;
const BAR: usize = 20;
/// The width of the column of times.
const MARGIN: usize = 8;

pub(crate) struct Screen {
    format: Format,
    board: Option<ProgressBar>,
}

impl Screen {
    pub(crate) fn new(format: Format) -> Self {
        let is_live = format == Format::Text && io::stdout().is_terminal() && !ProgressDrawTarget::stdout().is_hidden();
        let board = is_live.then(|| {
            let style = ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            let board = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
            board.with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { format, board }
    }

    /// Whether someone is watching, so that time should pass at a pace that can be followed.
    pub(super) fn is_live(&self) -> bool {
        self.board.is_some()
    }

    pub(super) fn introduce(&self, incident: Incident, inputs: &Inputs, boot_check: &BootCheck) {
        let mut setting =
            "The loop, the IBM Cloud client and the HTTP between them are real. The cloud is a mock in this \
                           process, and times are simulated minutes since the start."
                .to_owned();
        let kubelets = "each guest's kubelet and the approver of its certificate are simulated";
        let mut notes = match (boot_check, incident) {
            (BootCheck::Nodes, Incident::NameMismatch) => vec![format!("There is no cluster, so {kubelets}.")],
            (BootCheck::Nodes, _) => {
                vec![format!("This system cannot reach all of 127.0.0.0/8 for a probe, so {kubelets}.")]
            }
            _ => {
                setting += " A guest has joined once its serial console or its sshd shows that it has booted.";
                Vec::new()
            }
        };
        if !inputs.built_in {
            let mut note =
                "Your manifests are rehearsed as if all were new. Their endpoints and API keys are not used."
                    .to_owned();
            if !inputs.stand_ins.is_empty() {
                let names = inputs.stand_ins.iter().cloned().collect::<Vec<_>>().join(", ");
                note += &format!(" These Secrets have stand-ins: {names}.");
            }
            notes.push(note);
        }
        if self.format == Format::Json {
            return notes.iter().for_each(output::note);
        }
        self.print(&paint(Style::new().bold(), &format!("Incident: {}", incident.name())));
        let goal = format!("What should happen: {}.", incident.right_outcome());
        for paragraph in [incident.description(), &goal, &setting].into_iter().chain(notes.iter().map(String::as_str)) {
            self.print(&format!("\n{}", wrap(&output::clean(paragraph), 0, width().min(100))));
        }
        self.print("");
    }

    /// Prints a scheduled event.
    pub(super) fn announce(&self, elapsed: Duration, text: &str) {
        let text = self.fit(&output::clean(format_args!("** {text}")), MARGIN);
        self.print(&format!("{:>6}  {}", minutes(elapsed), paint(AnsiColor::Magenta.on_default().bold(), &text)));
    }

    /// Prints the updates, and redraws the board.
    pub(super) fn update(&self, tracker: &mut Tracker, start: Time, now: Time) {
        let mut groups: Vec<Vec<(String, StatusChange)>> = Vec::new();
        tracker.warnings.drain(..).for_each(|text| self.print_above_board(&text, output::warning, spooled::warning));
        for (name, change) in tracker.updates.drain(..) {
            let is_alike = |group: &&mut Vec<(String, StatusChange)>| {
                group.iter().all(|(other, theirs)| *other != name && theirs.state == change.state)
            };
            match groups.iter_mut().find(is_alike) {
                Some(group) => group.push((name, change)),
                None => groups.push(vec![(name, change)]),
            }
        }
        for group in &groups {
            match group.first().filter(|_| group.len() > MOST_ALIKE) {
                Some((name, change)) => {
                    self.print_change(&format!("{name} and {} more", group.len() - 1), change, start)
                }
                None => group.iter().for_each(|(name, change)| self.print_change(name, change, start)),
            }
        }
        if let Some(board) = &self.board {
            let text = draw_board(&tracker.machines, between(start, now), now);
            let has_colour = output::wants_colour(&io::stdout());
            board.set_message(if has_colour { text } else { anstream::adapter::strip_str(&text).to_string() });
        }
    }

    fn print_change(&self, who: &str, change: &StatusChange, start: Time) {
        let mut lines = change
            .message
            .split(|c| c == '\n' && change.state == Label::Halted)
            .map(|line| output::clean(shorten(line, start)));
        let (who, message) = (output::clean(who), lines.next().unwrap_or_default());
        let lead = format!("{:>6}  {who}  ", minutes(between(start, change.at)));
        let state = coloured(change.state);
        let is_short = lead.len() + change.state.to_string().len() + 2 + message.chars().count() <= width();
        self.print(&match is_short || !self.is_live() {
            true => format!("{lead}{state}: {message}"),
            false => format!("{lead}{state}\n{:1$}{2}", "", MARGIN + 2, self.fit(&message, MARGIN + 2)),
        });
        lines.for_each(|line| self.print(&format!("{:1$}{2}", "", MARGIN + 2, self.fit(&line, MARGIN + 2))));
    }

    /// A pipe gets one line for each thing, to suit `grep`.
    fn fit(&self, text: &str, indent: usize) -> String {
        if self.is_live() { wrap(text, indent, width()) } else { text.into() }
    }

    fn print(&self, text: &str) {
        if self.format == Format::Text {
            // A failure to write is reported with the summary.
            self.print_above_board(text, |text| drop(output::line(text)), spooled::line);
        }
    }

    /// The board is drawn again at once, so on a terminal the line cannot wait in a spool.
    fn print_above_board(&self, text: &str, print: fn(String), spool: fn(String)) {
        match &self.board {
            Some(board) => board.suspend(|| print(text.into())),
            None => spool(text.into()),
        }
    }
}

fn width() -> usize {
    Term::stdout().size_checked().map_or(100, |(_, columns)| usize::from(columns).saturating_sub(1))
}

/// How much of its deadline a booting VSI has used.
fn countdown(tracked: &TrackedMachine, now: Time) -> String {
    let Some(vsi) = tracked.booting() else { return String::new() };
    let used = between(vsi.created_at, now).min(tracked.deadline);
    let bar = "#".repeat((used.div_duration_f64(tracked.deadline) * BAR as f64) as usize);
    format!("  [{bar:-<BAR$}] {} to its deadline", minutes(tracked.deadline - used))
}

fn draw_board(machines: &[TrackedMachine], elapsed: Duration, now: Time) -> String {
    let present = machines.iter().filter(|tracked| tracked.removed_at.is_none());
    let state = |tracked: &TrackedMachine| tracked.changes.last().map_or(Label::New, |change| change.state);
    let rows: Vec<String> = if machines.len() <= MOST_ROWS {
        let row = |tracked| {
            format!(
                "{}  {}{}",
                output::clean(TrackedMachine::name(tracked)),
                coloured(state(tracked)),
                countdown(tracked, now)
            )
        };
        present.map(row).collect()
    } else {
        let mut tally = BTreeMap::new();
        present.map(state).for_each(|label| tally.entry(label.to_string()).or_insert((label, 0)).1 += 1);
        tally.into_values().map(|(state, count)| format!("{count:>3} {}", coloured(state))).collect()
    };
    let clock = paint(Style::new().bold().invert(), &format!("{:>6}", minutes(elapsed)));
    format!(" \n{clock}  {}", rows.join(&format!("\n{:MARGIN$}", "")))
}

fn coloured(state: Label) -> String {
    let colour = match state {
        Label::Verdict(Verdict::Joined) | Label::Gone => AnsiColor::Green,
        Label::Verdict(Verdict::Booting) | Label::Change(_) => AnsiColor::Cyan,
        Label::Verdict(Verdict::ReplacementExhausted) | Label::Halted => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    paint(colour.on_default(), &state.to_string())
}

fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}
