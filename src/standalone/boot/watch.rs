//! Which boot check a run uses. One run with a weaker check would count a stuck VSI as joined, for good.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context as _, anyhow, bail, ensure};
use ibmcloud_provider::machine::{Machine, MachineState, Settings};

use super::check::BootCheck;
use crate::standalone::fleet::{Fleet, StoredWatch};

/// A boot check, and the flags that say what follows when it fails. They are remembered together, as the check alone
/// would replace a VSI that a forgotten `--replacement disabled` keeps.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct BootWatch {
    pub check: BootCheck,
    /// The settings that were given as flags, by name.
    pub flags: BTreeMap<String, String>,
}

impl BootWatch {
    /// What the command line names, or else what `fleet` remembers, with `flags` on top. A remembered flag that keeps
    /// VSIs stays until it is given another value.
    pub(crate) fn choose(
        named: Option<BootCheck>,
        flags: BTreeMap<String, String>,
        fleet: &Fleet,
    ) -> anyhow::Result<Self> {
        match (named, &fleet.boot_watch) {
            (Some(check), Some(earlier)) if check != BootCheck::None => {
                let protects = |flag: &(String, String)| {
                    settings_from(&[flag.clone()].into()).is_ok_and(|it| it.keeps_more_than(&Settings::default()))
                };
                Ok(Self { check, flags: earlier.flags.clone().into_iter().filter(protects).chain(flags).collect() })
            }
            (Some(check), _) => Ok(Self { check, flags }),
            (None, Some(StoredWatch { check, redacted, flags: earlier })) => {
                ensure!(
                    !redacted,
                    "this state's boot check is {check}, with a user, password or query that is not stored, as it may \
                     be secret. Give --boot-check again."
                );
                let check = check.parse().map_err(|why| anyhow!("this state's boot check, {check}: {why}"))?;
                Ok(Self { check, flags: earlier.clone().into_iter().chain(flags).collect() })
            }
            (None, None) => match fleet.machines.values().find(|machine| awaits_a_check(machine)) {
                Some(machine) => bail!(
                    "the VSI of machine/{} has run and has not passed its boot check, and this state does not say \
                     which check that is. Give --boot-check; with `auto`, any sign of boot counts as joined.",
                    machine.name()
                ),
                None => Ok(Self { check: BootCheck::Auto, flags }),
            },
        }
    }

    /// The defaults, changed by the flags.
    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        settings_from(&self.flags)
    }

    /// What the user may not expect of it. `is_named` if its check is on the command line, beside `given`.
    pub(crate) fn note(&self, is_named: bool, given: &BTreeMap<String, String>) -> Option<String> {
        match self.check {
            BootCheck::None => {
                Some("boots are not watched: with --boot-check none, a VSI that has run counts as joined".into())
            }
            _ if (is_named || self.check == BootCheck::Auto) && self.flags == *given => None,
            _ if is_named => Some(format!(
                "the state remembers a flag that keeps VSIs until it is given another value, so this run uses {self}"
            )),
            _ => Some(format!("the state remembers its boot check, so this run uses {self}")),
        }
    }

    pub(crate) fn stored(&self) -> StoredWatch {
        let check = self.check.to_string();
        let redacted = matches!(&self.check, BootCheck::Http(url) if *url != check);
        StoredWatch { check, redacted, flags: self.flags.clone() }
    }
}

/// As a command line.
impl fmt::Display for BootWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--boot-check {}", self.check)?;
        self.flags.iter().try_for_each(|(name, value)| write!(f, " --{name} {value}"))
    }
}

/// The default settings, changed by `flags`.
pub(crate) fn settings_from(flags: &BTreeMap<String, String>) -> anyhow::Result<Settings> {
    let mut settings = Settings::default();
    for (name, value) in flags {
        settings.set(name, value).map_err(|problem| anyhow!(problem.message)).with_context(|| format!("--{name}"))?;
    }
    Ok(settings)
}

/// Only under a boot check can a VSI have run and not have joined.
fn awaits_a_check(machine: &Machine) -> bool {
    matches!(machine.state(), MachineState::Booting { .. } | MachineState::Replacing { .. })
        && machine.record().is_ok_and(|record| record.vsi.is_some_and(|vsi| vsi.ran))
}
