//! The command line: the Go provider's flags, in Go's syntax, and ours.

mod syntax;
mod table;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use ibmcloud_provider::lifecycle::{Joining, Options};
use ibmcloud_provider::machine::Settings;
use ibmcloud_provider::text::printable;
use tracing::Level;

use super::lease::Timing;
use crate::logging;
use crate::metrics::BindAddress;

/// A command line that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

/// What the command line asks for.
#[derive(Debug, Clone)]
pub struct Flags {
    pub(super) namespace: Option<String>,
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) options: Options,
    pub(super) unknown_gates: Vec<String>,
    pub(super) workers: usize,
    pub(super) leader_elect: bool,
    pub(super) lease_namespace: Option<String>,
    pub(super) health_address: BindAddress,
    pub(super) metrics_address: BindAddress,
    lease_duration: Duration,
    renew_deadline: Option<Duration>,
    retry_period: Option<Duration>,
    verbosity: i32,
    log_format: logging::Format,
    version: bool,
    help: bool,
}

impl Default for Flags {
    fn default() -> Self {
        Self {
            namespace: None,
            kubeconfig: None,
            options: Options::new(Joining::NodeLink),
            unknown_gates: Vec::new(),
            workers: 64,
            leader_elect: false,
            lease_namespace: None,
            health_address: BindAddress::Everywhere(9440),
            metrics_address: BindAddress::Everywhere(8081),
            lease_duration: Duration::from_secs(120),
            renew_deadline: None,
            retry_period: None,
            verbosity: 0,
            log_format: logging::Format::Text,
            version: false,
            help: false,
        }
    }
}

impl Flags {
    /// Reads the arguments that follow the program's name. Of a repeated flag, the last counts.
    pub fn parse(arguments: &[impl AsRef<OsStr>]) -> Result<Self, UsageError> {
        let words = arguments.iter().map(AsRef::as_ref);
        let words = words.map(|word| word.to_str().ok_or_else(|| UsageError(format!("{word:?} is not UTF-8"))));
        let mut flags = Self::default();
        for (name, value) in
            syntax::split(&words.collect::<Result<Vec<_>, _>>()?, &table::known()).map_err(UsageError)?
        {
            table::apply(&mut flags, name, value)
                .map_err(|why| UsageError(format!("invalid value {:?} for --{name}: {why}", printable(value, 80))))?;
        }
        match flags.lease_timing().problem() {
            Some(problem) if flags.leader_elect => Err(UsageError(problem.into())),
            _ => Ok(flags),
        }
    }

    /// What to print instead of running, for `--help` and `--version`.
    pub fn answer(&self) -> Option<String> {
        let version = || format!("machine-controller-manager {}\n", env!("CARGO_PKG_VERSION"));
        self.help.then(usage).or_else(|| self.version.then(version))
    }

    /// Starts logging as `--v` and `--log-format` say. The operator's `--v=3` gives the ordinary log.
    pub fn start_logging(&self) {
        let level = match self.verbosity {
            ..=3 => Level::INFO,
            4 => Level::DEBUG,
            5.. => Level::TRACE,
        };
        logging::init(level, self.log_format);
    }

    /// What is not given keeps the proportions of the Go provider's 120, 110 and 20 seconds.
    pub(super) fn lease_timing(&self) -> Timing {
        let renew_deadline = self.renew_deadline.unwrap_or(self.lease_duration * 11 / 12);
        let retry_period = self.retry_period.unwrap_or(renew_deadline * 2 / 11);
        Timing { duration: self.lease_duration, renew_deadline, retry_period }
    }
}

fn usage() -> String {
    let line = |(name, value, help): &(_, _, _)| format!("  --{:40} {help}\n", format!("{name} {value}"));
    let list = |names: &[&str]| names.iter().map(|name| format!("  --{name}\n")).collect::<String>();
    format!(
        "Manages OpenShift Machines on IBM Cloud VPC.\n\nUsage: machine-controller-manager [FLAGS]\n\n{}\n\
         Each of these takes a value, the default for the annotation ibmcloud-provider/NAME:\n{}\n\
         klog's other flags, such as --logtostderr and --vmodule, are accepted and have no effect.\n",
        table::FLAGS.iter().map(line).collect::<String>(),
        list(Settings::NAMES),
    )
}
