//! Logs on standard error, as text or as JSON.

use std::io::{self, Write};
use std::str::FromStr;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{Layer as _, fmt};

use crate::{output, spool};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    /// One object a line.
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("must be text or json"),
        }
    }
}

/// Starts logging, at `level` and above. Only a process's first call has an effect. It ends with [`spool::flush`].
pub(crate) fn init(level: Level, format: Format) {
    // Its own complaints would go straight to standard error, and block or panic there.
    let lines = fmt::layer().with_writer(|| Spooled).with_target(false).log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(output::wants_colour(&io::stderr())).boxed(),
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(only_ours(level)).try_init().ok();
}

/// Standard error, by way of its spool. The formatter writes each line in one piece.
struct Spooled;

impl Write for Spooled {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let copy = line.to_vec();
        spool::ERR.send(move || drop(io::stderr().write_all(&copy)));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dependencies stay silent at every level: even kube's warnings quote whole replies, which can be Secrets.
fn only_ours(level: Level) -> Targets {
    let crates = [env!("CARGO_CRATE_NAME"), "ibmcloud_provider", "machine_controller_manager", "vsictl"];
    Targets::new().with_targets(crates.map(|name| (name, level)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_verbose_level_lets_no_dependency_speak() {
        let filter = only_ours(Level::TRACE);
        for target in ["kube_client::client", "hyper_util::client", "reqwest::connect", "tungstenite", "rustls"] {
            assert!(!filter.would_enable(target, &Level::ERROR), "{target}");
        }
        assert!(filter.would_enable(module_path!(), &Level::TRACE));
        assert!(filter.would_enable("ibmcloud_provider::cloud", &Level::TRACE));
    }
}
