//! Follows a boot from sign to sign: how far it has come, and what stops it.

mod faults;

use faults::{is_from_a_request, is_from_the_update, request_stage, stops_any_os};

use super::line::Message;
use super::provenance::{Provenance, Verdict};
use super::signs::Sign;
use super::{Cause, Diagnosis, Stage};
use crate::Time;

#[derive(Clone, Default)]
pub(super) struct Progress {
    provenance: Provenance,
    has_proxy: bool,
    /// It outlives a restart until the boot gets past it, so that a guest in a loop keeps its cause.
    fault: Option<Fault>,
    boot: Boot,
}

/// What a restart makes void.
#[derive(Clone, Default)]
struct Boot {
    stage: Stage,
    /// The line that showed the stage, or the job that runs.
    line: Option<String>,
    waiting: bool,
    /// None until the DHCP client speaks.
    leased: Option<bool>,
    kubelet: bool,
    at_login: bool,
    /// systemd has tried the real root, so the same words again are a replay.
    switched: bool,
    /// The boot has stopped, and the emergency shell may replay earlier messages.
    halted: bool,
    request: Option<String>,
    detail: Option<String>,
    failed_unit: Option<String>,
    io_error: Option<String>,
}

#[derive(Clone)]
struct Fault {
    stage: Stage,
    cause: Cause,
    lasting: bool,
    /// Nothing on this boot will try again.
    fatal: bool,
    lines: Vec<String>,
}

impl Progress {
    pub(super) fn new(created_at: Option<Time>, has_proxy: bool) -> Self {
        Self { provenance: Provenance::new(created_at), has_proxy, ..Self::default() }
    }

    /// Its lines are not yet redacted.
    pub(super) fn diagnosis(&self) -> Diagnosis {
        let Boot { stage, line, waiting, at_login, .. } = &self.boot;
        let ignited = self.provenance.ignited();
        // A node restarts after its first OS update, which is no step back.
        let stage = if ignited { Stage::FirstBoot.max(*stage) } else { *stage };
        let seen = match &self.fault {
            Some(Fault { stage, cause, lasting, lines, .. }) => (*stage, *cause, !lasting, lines.clone()),
            None => {
                let cause = if *waiting { Cause::Waiting } else { Cause::None };
                (stage, cause, stage < Stage::FirstBoot, line.iter().cloned().collect())
            }
        };
        let against = self.provenance.against();
        let (stage, cause, new_vsi_helps, lines) = match against {
            Some((Verdict::NoConfig, line)) => (stage.max(Stage::Fetch), Cause::ConfigInvalid, true, vec![line.into()]),
            Some((Verdict::PreBooted, line)) => (stage, Cause::None, false, vec![line.into()]),
            Some((Verdict::OtherOs, _)) if stops_any_os(seen.1) => (Stage::OtherOs, seen.1, seen.2, seen.3),
            Some((Verdict::OtherOs, line)) => (Stage::OtherOs, Cause::None, false, vec![line.into()]),
            None => seen,
        };
        let verdict = against.map(|(verdict, _)| verdict);
        let (no_config, pre_booted) = (verdict == Some(Verdict::NoConfig), verdict == Some(Verdict::PreBooted));
        Diagnosis {
            stage,
            cause,
            ignited,
            new_vsi_helps: new_vsi_helps && !ignited,
            lines,
            no_config,
            pre_booted,
            at_login: *at_login,
        }
    }

    pub(super) fn see(&mut self, sign: Sign, message: &Message) {
        if self.is_shell_output(sign, message) {
            return;
        }
        let line = message.quote;
        self.provenance.see(sign, line, self.boot.halted);
        let early = self.boot.stage <= Stage::Fetch;
        match sign {
            Sign::Starts(stage) => self.restart(stage, line),
            Sign::OtherOs if message.starts(&["Linux version "]) => self.restart(Stage::Kernel, line),
            Sign::SystemHalted if self.boot.stage < Stage::FirstBoot && !self.provenance.ignited() => {
                self.halt(Cause::Emergency, self.boot.stage != Stage::Unknown, line);
            }
            Sign::Restarts | Sign::SystemHalted => self.restart(Stage::Firmware, line),
            Sign::Clock(_) if message.uptime.is_some() => self.restart(Stage::Kernel, line),
            // A restart went unheard.
            Sign::Ignition(Stage::Fetch) if !early && !self.boot.halted && !self.provenance.ignited() => {
                self.restart(Stage::Fetch, line);
            }
            Sign::Reached(stage) | Sign::Ignition(stage) => self.reach(stage, line),
            Sign::NotFirstBoot | Sign::WritesConfig | Sign::FilesPassed => self.reach(Stage::Provision, line),
            Sign::SwitchesRoot if !self.boot.switched => {
                // The initramfs is done, even if someone had to leave its emergency shell.
                (self.boot.switched, self.boot.halted, self.fault) = (true, false, None);
                self.reach(Stage::Provision, line);
            }
            Sign::Waits(stage) => self.wait(stage, line),
            Sign::NeedsNetwork | Sign::AsksForLease if early && self.boot.leased != Some(true) => {
                self.boot.leased = self.boot.leased.or((sign == Sign::AsksForLease).then_some(false));
                self.boot.stage = self.boot.stage.min(Stage::Network);
                self.wait(Stage::Network, line);
            }
            Sign::Lease => {
                self.boot.leased = Some(true);
                self.clear(|fault| fault.cause == Cause::NoNetwork);
                if self.boot.stage == Stage::Network {
                    self.reach(Stage::Fetch, line);
                }
            }
            // With a lease in hand, it is about another interface.
            Sign::NoLease if early && self.boot.leased != Some(true) && self.fault.is_none() => {
                self.boot.leased = Some(false);
                self.fail(Stage::Network, Cause::NoNetwork, false, vec![line.into()]);
            }
            Sign::Attempt => {
                self.boot.request = Some(line.into());
                self.wait(request_stage(message), line);
            }
            Sign::Fetched => {
                self.boot.leased = Some(true);
                self.clear(|fault| is_from_a_request(fault.cause));
                self.reach(request_stage(message), line);
                self.boot.waiting = false;
            }
            Sign::FetchFailed(error) => self.fetch_failed(error, message),
            Sign::IgnitionFailed(cause) => self.ignition_failed(cause, message),
            Sign::Detail => self.boot.detail = Some(line.into()),
            Sign::UnitFailed if !self.boot.halted => self.boot.failed_unit = Some(line.into()),
            Sign::IoError => {
                let first = self.boot.io_error.get_or_insert_with(|| line.into()).clone();
                if self.fault.as_ref().is_none_or(|fault| fault.cause == Cause::Disk) {
                    self.fail(self.boot.stage, Cause::Disk, false, vec![first]);
                }
            }
            Sign::DiskMissing if self.boot.stage < Stage::FirstBoot => {
                let lasting = self.boot.io_error.is_none();
                self.fail(self.boot.stage.max(Stage::Kernel), Cause::Disk, lasting, vec![line.into()]);
            }
            Sign::Emergency => self.emergency(line),
            Sign::Halted { cause, lasting } => self.halt(cause, lasting, line),
            Sign::RealRoot(_) => self.real_root(Stage::FirstBoot, line),
            Sign::Login { .. } | Sign::CloudInitDone => {
                self.boot.at_login = true;
                self.real_root(Stage::Booted, line);
            }
            Sign::RanOn(_) | Sign::ConfigApplied => self.real_root(Stage::Booted, line),
            Sign::NoConfig if message.starts(&["Ignition: "]) => self.real_root(Stage::Booted, line),
            Sign::Kubelet => {
                self.boot.kubelet = true;
                self.real_root(Stage::Booted, line);
                self.clear(|fault| fault.stage < Stage::Booted);
            }
            Sign::Updating => {
                self.real_root(Stage::FirstBoot, line);
                self.boot.stage = Stage::FirstBoot;
                self.wait(Stage::FirstBoot, line);
            }
            Sign::UpdateFailed(cause) => self.update_failed(cause, message),
            Sign::UpdateStepDone => {
                self.real_root(Stage::FirstBoot, line);
                self.clear(|fault| is_from_the_update(fault.cause));
                (self.boot.waiting, self.boot.line) = (false, Some(line.into()));
            }
            _ => {}
        }
    }

    /// The emergency shell can show any file, so words of the real root count there only in a form that files lack.
    fn is_shell_output(&self, sign: Sign, message: &Message) -> bool {
        let is_logged = message.uptime.is_some() && !message.speaker.is_empty();
        if !self.boot.halted || is_logged {
            return false;
        }
        match sign {
            Sign::RealRoot(_) | Sign::OtherOs => !message.starts(&["Welcome to ", "Linux version "]),
            // Leaving the real root's shell leads to the login prompt with no new welcome.
            Sign::Login { .. } | Sign::RanOn(_) | Sign::ConfigApplied | Sign::CloudInitDone => {
                self.boot.stage < Stage::FirstBoot && !self.provenance.is(Verdict::OtherOs)
            }
            Sign::Kubelet | Sign::Updating | Sign::UpdateFailed(_) | Sign::UpdateStepDone => true,
            _ => false,
        }
    }

    fn restart(&mut self, stage: Stage, line: &str) {
        if self.boot.stage != stage || self.boot.halted {
            self.boot = Boot::default();
            self.fault.iter_mut().for_each(|fault| fault.fatal = false);
            self.clear(|fault| is_from_the_update(fault.cause));
        }
        self.reach(stage, line);
    }

    fn reach(&mut self, stage: Stage, line: &str) {
        if stage > self.boot.stage {
            let boot = &mut self.boot;
            (boot.stage, boot.line, boot.waiting) = (stage, Some(line.into()), false);
            if !boot.halted {
                (boot.detail, boot.failed_unit) = (None, None);
            }
            if stage == Stage::Booted {
                // There is no later stage to clear what stopped an earlier boot here.
                self.clear(|fault| !is_from_the_update(fault.cause));
            }
        }
        self.clear(|fault| match fault.cause {
            // Ignition makes its attempts with or without a network.
            Cause::NoNetwork => stage > fault.stage.max(Stage::Fetch),
            // The login prompt does not wait for the update.
            cause => stage > fault.stage && !is_from_the_update(cause),
        });
    }

    fn real_root(&mut self, stage: Stage, line: &str) {
        // Someone left the emergency shell of the initramfs, and the boot went on.
        if self.boot.stage < Stage::FirstBoot || stage == Stage::Booted {
            self.boot.halted = false;
            self.fault.iter_mut().for_each(|fault| fault.fatal = false);
        }
        self.reach(stage, line);
    }

    fn wait(&mut self, stage: Stage, line: &str) {
        // Ignition's fetch runs while the lease is awaited.
        let stage = if stage == Stage::Fetch && self.boot.leased == Some(false) { Stage::Network } else { stage };
        self.reach(stage, line);
        // The first line stays, so that the diagnosis does not change with each redraw.
        if !std::mem::replace(&mut self.boot.waiting, true) {
            self.boot.line = Some(line.into());
        }
    }

    fn clear(&mut self, is_past: impl FnOnce(&Fault) -> bool) {
        self.fault.take_if(|fault| !fault.fatal && is_past(fault));
    }
}
