//! What is shown while the demo runs: lines, and on a terminal a board beneath them.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal as _};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use console::Term;
use ibmcloud_provider::Time;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::cast::{Cast, News, Player, Saying};
use super::clock::between;
use super::incident::Incident;
use super::script::Script;
use super::wording::{minutes, shorten, wrap};
use crate::cli::args::Format;
use crate::cli::{output, spooled};
use crate::standalone::BootCheck;

/// More Machines than this with the same news share a line.
const MOST_ALIKE: usize = 3;
/// A larger fleet is counted on the board, and not listed.
const MOST_ROWS: usize = 8;
const BAR: usize = 20;
/// The width of the column of times.
const MARGIN: usize = 8;

pub(super) struct Screen {
    format: Format,
    colour: bool,
    board: Option<ProgressBar>,
}

impl Screen {
    pub(super) fn new(format: Format) -> Self {
        let is_live = format == Format::Text && io::stdout().is_terminal() && !ProgressDrawTarget::stdout().is_hidden();
        let board = is_live.then(|| {
            let style = ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            let board = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
            board.with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { format, colour: output::wants_colour(&io::stdout()), board }
    }

    /// Whether someone is watching, so that time should pass at a pace that can be followed.
    pub(super) fn is_live(&self) -> bool {
        self.board.is_some()
    }

    pub(super) fn introduce(&self, incident: Incident, script: &Script, boot_check: &BootCheck) {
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
                setting += " A guest has joined once it answers a TCP probe.";
                Vec::new()
            }
        };
        if !script.built_in {
            let mut note =
                "Your manifests are rehearsed as if all were new. Their endpoints and API keys are not used."
                    .to_owned();
            if !script.stand_ins.is_empty() {
                let names = script.stand_ins.iter().cloned().collect::<Vec<_>>().join(", ");
                note += &format!(" These Secrets have stand-ins: {names}.");
            }
            notes.push(note);
        }
        if self.format == Format::Json {
            return notes.iter().for_each(output::note);
        }
        self.print(&self.paint(Style::new().bold(), &format!("Incident: {}", incident.name())));
        let goal = format!("What should happen: {}.", incident.right_outcome());
        for paragraph in [incident.story(), &goal, &setting].into_iter().chain(notes.iter().map(String::as_str)) {
            self.print(&format!("\n{}", wrap(&output::clean(paragraph), 0, width().min(100))));
        }
        self.print("");
    }

    /// Tells of something that the world does.
    pub(super) fn narrate(&self, elapsed: Duration, text: &str) {
        let text = self.fit(&output::clean(format_args!("** {text}")), MARGIN);
        self.print(&format!("{:>6}  {}", minutes(elapsed), self.paint(AnsiColor::Magenta.on_default().bold(), &text)));
    }

    /// Prints the news, and redraws the board.
    pub(super) fn update(&self, cast: &mut Cast, start: Time, now: Time) {
        let mut said: Vec<(String, Saying)> = Vec::new();
        for news in std::mem::take(&mut cast.news) {
            match news {
                News::Warning(text) => self.aside(&text, output::warning, spooled::warning),
                News::Machine(name, saying) => said.push((name, saying)),
            }
        }
        let mut groups: Vec<Vec<(String, Saying)>> = Vec::new();
        for (name, saying) in said {
            let is_alike = |group: &&mut Vec<(String, Saying)>| {
                group.iter().all(|(other, theirs)| *other != name && theirs.state == saying.state)
            };
            match groups.iter_mut().find(is_alike) {
                Some(group) => group.push((name, saying)),
                None => groups.push(vec![(name, saying)]),
            }
        }
        for group in &groups {
            match group.first().filter(|_| group.len() > MOST_ALIKE) {
                Some((name, saying)) => self.tell(&format!("{name} and {} more", group.len() - 1), saying, start),
                None => group.iter().for_each(|(name, saying)| self.tell(name, saying, start)),
            }
        }
        if let Some(board) = &self.board {
            board.set_message(self.board(&cast.players, between(start, now), now));
        }
    }

    fn tell(&self, who: &str, saying: &Saying, start: Time) {
        let (who, message) = (output::clean(who), output::clean(shorten(&saying.message, start)));
        let lead = format!("{:>6}  {who}  ", minutes(between(start, saying.at)));
        let state = self.state(&saying.state);
        let is_short = lead.len() + saying.state.len() + 2 + message.chars().count() <= width();
        self.print(&match is_short || !self.is_live() {
            true => format!("{lead}{state}: {message}"),
            false => format!("{lead}{state}\n{:1$}{2}", "", MARGIN + 2, self.fit(&message, MARGIN + 2)),
        });
    }

    fn board(&self, players: &[Player], elapsed: Duration, now: Time) -> String {
        let present = players.iter().filter(|player| player.removed_at.is_none());
        let state = |player: &Player| player.said.last().map_or("New".to_owned(), |saying| saying.state.clone());
        let rows: Vec<String> = if players.len() <= MOST_ROWS {
            let row = |player| {
                format!(
                    "{}  {}{}",
                    output::clean(Player::name(player)),
                    self.state(&state(player)),
                    countdown(player, now)
                )
            };
            present.map(row).collect()
        } else {
            let mut tally = BTreeMap::<String, usize>::new();
            present.for_each(|player| *tally.entry(state(player)).or_default() += 1);
            tally.iter().map(|(state, count)| format!("{count:>3} {}", self.state(state))).collect()
        };
        let clock = self.paint(Style::new().bold().invert(), &format!("{:>6}", minutes(elapsed)));
        format!(" \n{clock}  {}", rows.join(&format!("\n{:MARGIN$}", "")))
    }

    fn state(&self, state: &str) -> String {
        let colour = match state {
            "Joined" | "Gone" => AnsiColor::Green,
            "Booting" => AnsiColor::Cyan,
            "ReplacementExhausted" => AnsiColor::Red,
            _ => AnsiColor::Yellow,
        };
        self.paint(colour.on_default(), state)
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.into() }
    }

    /// A pipe gets one line for each thing, to suit `grep`.
    fn fit(&self, text: &str, indent: usize) -> String {
        if self.is_live() { wrap(text, indent, width()) } else { text.into() }
    }

    fn print(&self, text: &str) {
        if self.format == Format::Text {
            // A failure to write is reported with the summary.
            self.aside(text, |text| drop(output::line(text)), spooled::line);
        }
    }

    /// The board is drawn again at once, so on a terminal the line cannot wait in a spool.
    fn aside(&self, text: &str, print: fn(String), spool: fn(String)) {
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
fn countdown(player: &Player, now: Time) -> String {
    let Some(vsi) = player.booting() else { return String::new() };
    let used = between(vsi.created_at, now).min(player.deadline);
    let bar = "#".repeat((used.div_duration_f64(player.deadline) * BAR as f64) as usize);
    format!("  [{bar:-<BAR$}] {} to its deadline", minutes(player.deadline - used))
}
