//! Turns an error into the fault that stops the boot, given what came before it.

use super::{Fault, Progress};
use crate::boot::console::line::Message;
use crate::boot::console::signs::{self, FetchError};
use crate::boot::{Cause, Stage};

const MAX_LINES: usize = 3;

pub(super) fn request_stage(message: &Message) -> Stage {
    if signs::is_for_a_file(message) { Stage::Provision } else { Stage::Fetch }
}

pub(super) fn is_from_a_request(cause: Cause) -> bool {
    use Cause::*;
    matches!(
        cause,
        NoNetwork | Dns | Refused | Timeout | HttpError | TlsUnknownAuthority | TlsExpired | TlsName | Proxy
    )
}

pub(super) fn is_from_the_update(cause: Cause) -> bool {
    matches!(cause, Cause::ImagePull | Cause::OsUpdate)
}

pub(super) fn stops_any_os(cause: Cause) -> bool {
    matches!(cause, Cause::KernelPanic | Cause::Emergency | Cause::Disk | Cause::Bootloader)
}

impl Progress {
    pub(super) fn fetch_failed(&mut self, error: FetchError, message: &Message) {
        let request = self.boot.request.clone();
        // Only a plain request gets the proxy's status as its own.
        let proxied = self.has_proxy && request.as_ref().is_some_and(|request| request.contains("http://"));
        let (cause, lasting) = match error {
            // Go reads resolv.conf again only every few seconds.
            FetchError::NoResolver if self.boot.leased == Some(true) => (Cause::Dns, false),
            FetchError::NoResolver => (Cause::NoNetwork, false),
            FetchError::Gateway => (if proxied { Cause::Proxy } else { Cause::HttpError }, true),
            FetchError::Own(cause) => (cause, false),
            FetchError::Lasting(Cause::Dns) => (Cause::Dns, self.boot.leased != Some(false)),
            FetchError::Lasting(cause) => (cause, true),
        };
        let stage = request_stage(message).max(self.boot.stage.min(Stage::Provision));
        self.reach(stage, message.quote);
        let stage = if cause == Cause::NoNetwork && stage == Stage::Fetch { Stage::Network } else { stage };
        let context = match &self.fault {
            // The DHCP client's line names the interface.
            Some(old) if old.cause == cause && cause == Cause::NoNetwork => {
                old.lines.first().filter(|line| !line.contains("GET ")).cloned()
            }
            _ => request.filter(|_| !message.has(&["://"])),
        };
        self.fail(stage, cause, lasting, context.into_iter().chain([message.quote.into()]).collect());
    }

    pub(super) fn ignition_failed(&mut self, cause: Cause, message: &Message) {
        let line = message.quote.to_owned();
        let is_own_word = message.has(&["Ignition failed", " config: "]);
        if let Some(old) = self.fault.as_ref().filter(|old| old.fatal) {
            // systemd's word comes first where the log starts late, and the replay then gives Ignition's own.
            let has_own_word =
                old.lines.iter().any(|line| line.contains("Ignition failed") || line.contains(" config: "));
            if !is_own_word || (has_own_word && old.cause != Cause::Emergency) {
                return;
            }
        }
        if signs::is_io_error(&line) {
            self.boot.io_error.get_or_insert_with(|| line.clone());
        }
        let is_later = cause == Cause::Disk || message.has(&["failed to create", "files", "kargs"]);
        let stage = self.boot.stage.clamp(if is_later { Stage::Provision } else { Stage::Fetch }, Stage::Provision);
        // The last request says more than "not found" or "not in time" does.
        let is_vague = !is_own_word || matches!(cause, Cause::HttpError | Cause::Timeout | Cause::Emergency);
        let explains = |old: &Fault| is_vague && !old.fatal && (is_from_a_request(old.cause) || old.cause == cause);
        match self.fault.take().filter(explains) {
            Some(old) => self.stop(old.stage, old.cause, old.lasting, [old.lines, vec![line]].concat()),
            None => {
                let context = if is_from_a_request(cause) && !message.has(&["luks"]) {
                    &self.boot.request
                } else {
                    &self.boot.detail
                };
                let lines = context.iter().cloned().chain([line]).collect();
                self.stop(stage, cause, !matches!(cause, Cause::Timeout | Cause::NoNetwork), lines);
            }
        }
    }

    pub(super) fn emergency(&mut self, line: &str) {
        if self.fault.as_ref().is_some_and(|old| old.fatal) {
            return;
        }
        // A unit that failed by itself is the reason, whatever Ignition was retrying beside it.
        let unit = self.boot.failed_unit.clone();
        match self
            .fault
            .take()
            .filter(|old| old.cause == Cause::Disk || (unit.is_none() && is_from_a_request(old.cause)))
        {
            Some(old) => self.stop(old.stage, old.cause, old.lasting, old.lines),
            None => {
                // With no reason heard, nothing says that a successor would fail too.
                let lasting = unit.is_some() || line.contains("failed");
                let lines = self.boot.detail.iter().cloned().chain([unit.unwrap_or_else(|| line.into())]).collect();
                self.stop(self.boot.stage, Cause::Emergency, lasting, lines);
            }
        }
    }

    pub(super) fn halt(&mut self, cause: Cause, lasting: bool, line: &str) {
        if self.fault.as_ref().is_some_and(|old| old.fatal && (old.cause == cause || cause == Cause::Emergency)) {
            return;
        }
        let stage = if cause == Cause::Bootloader { Stage::Firmware } else { self.boot.stage.max(Stage::Kernel) };
        self.boot.stage = stage;
        let lines = self.boot.detail.iter().cloned().chain([line.into()]).collect();
        self.stop(stage, cause, lasting, lines);
    }

    pub(super) fn update_failed(&mut self, cause: Cause, message: &Message) {
        self.real_root(Stage::FirstBoot, message.quote);
        let stage =
            if self.boot.kubelet || message.speaker.starts_with("kube") { Stage::Booted } else { Stage::FirstBoot };
        let line = message.quote.to_owned();
        match &mut self.fault {
            // One failure is reported by several programs in turn, and the first says most.
            Some(old)
                if old.cause == cause
                    || (old.cause == Cause::ImagePull
                        && cause == Cause::OsUpdate
                        && !message.has(&["epsolve", "not found"])) =>
            {
                if old.lines.len() < MAX_LINES && !old.lines.iter().any(|known| same_words(known, &line)) {
                    old.lines.push(line);
                }
            }
            _ => self.fail(stage, cause, true, vec![line]),
        }
    }

    /// A fault that may yet pass. A retry changes nothing, so that the diagnosis need not be stored again.
    pub(super) fn fail(&mut self, stage: Stage, cause: Cause, lasting: bool, lines: Vec<String>) {
        let stands = self.fault.as_ref().is_some_and(|old| {
            let is_same = (old.stage, old.cause, old.lasting) == (stage, cause, lasting)
                && old.lines.len() >= lines.len()
                && old.lines.last().zip(lines.last()).is_some_and(|(old, new)| same_words(old, new));
            old.fatal || is_same
        });
        if !stands {
            self.fault = Some(Fault { stage, cause, lasting, fatal: false, lines });
        }
    }

    /// A fault that ends this boot. After an I/O error, whatever failed may have failed of that.
    fn stop(&mut self, stage: Stage, cause: Cause, lasting: bool, mut lines: Vec<String>) {
        let is_unrelated = is_from_a_request(cause) || (stage, cause) == (Stage::Fetch, Cause::ConfigInvalid);
        let io_error = self.boot.io_error.clone().filter(|_| !is_unrelated);
        let is_disk = io_error.is_some() && matches!(cause, Cause::Emergency | Cause::ConfigInvalid);
        let lasting = lasting && io_error.is_none();
        if let Some(line) = io_error.filter(|line| !lines.contains(line)) {
            lines.insert(0, line);
        }
        lines.truncate(MAX_LINES);
        self.boot.halted = true;
        self.fault =
            Some(Fault { stage, cause: if is_disk { Cause::Disk } else { cause }, lasting, fatal: true, lines });
    }
}

/// Retries differ in their ports, times and process IDs.
fn same_words(a: &str, b: &str) -> bool {
    let is_letter = |byte: &u8| !byte.is_ascii_digit();
    a.bytes().filter(is_letter).eq(b.bytes().filter(is_letter))
}
