//! What one message means, whatever came before it.

mod fetch;
mod ignition;
mod real_root;
mod system;
mod systemd;

pub(super) use fetch::FetchError;
pub(super) use ignition::{is_for_a_file, is_io_error};
pub(super) use systemd::running_job;

use super::line::Message;
use super::{Cause, Stage};
use crate::Time;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sign {
    /// The boot has come this far.
    Reached(Stage),
    /// The firmware or the kernel starts.
    Starts(Stage),
    /// The guest shuts down.
    Restarts,
    /// The kernel stops for good, as asked.
    SystemHalted,
    /// The guest's clock, as the kernel set it.
    Clock(Time),
    /// A job runs, at this stage.
    Waits(Stage),
    NeedsNetwork,
    AsksForLease,
    Lease,
    NoLease,

    /// Ignition is at work, at this stage.
    Ignition(Stage),
    /// Ignition sends a request. Only a config makes it do so.
    Attempt,
    Fetched,
    FetchFailed(FetchError),
    NoConfig,
    /// Ignition writes what only a cluster's config holds.
    WritesConfig,
    /// A guest with no config gets here too.
    FilesPassed,
    /// systemd is about to try the real root.
    SwitchesRoot,
    /// Ignition gave up. `Cause::Emergency` if it does not say why.
    IgnitionFailed(Cause),
    /// This boot skips Ignition, which ran on an earlier one.
    NotFirstBoot,

    /// An error that explains a failure, should one follow.
    Detail,
    UnitFailed,
    IoError,
    DiskMissing,
    Emergency,
    /// The firmware, GRUB, the kernel, dracut or systemd has stopped. `lasting` if the image or the profile is at fault.
    Halted {
        cause: Cause,
        lasting: bool,
    },

    /// The real root runs, on this proof of a config.
    RealRoot(Proof),
    Login {
        named: bool,
    },
    Kubelet,
    /// The login banner's date. None for this very boot, or else the latest that it may mean.
    RanOn(Option<Time>),
    ConfigApplied,
    /// The machine config daemon pulls an image or updates the OS.
    Updating,
    UpdateFailed(Cause),
    UpdateStepDone,
    OtherOs,
    CloudInitDone,
}

/// What a message from the real root says about Ignition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// Any guest prints it.
    None,
    /// It is printed only on the boot in which Ignition completed, with or without a config.
    Completed,
    /// Only what Ignition wrote prints it.
    Config,
}

pub(super) fn read(message: &Message) -> Option<Sign> {
    match message.speaker {
        // Ignition names the units that it writes, and prints a config that fails. No other reader may see that.
        "ignition" => ignition::read(message),
        "systemd" => systemd::read(message),
        "NetworkManager" | "systemd-networkd" | "dhclient" => system::network(message),
        "" if message.starts(&["\"", "{"]) => None,
        // The emergency shell of older images replays Ignition's messages bare.
        "" => (systemd::read(message).or_else(|| prompt(message)))
            .or_else(|| real_root::banner(message))
            .or_else(|| ignition::read(message))
            .or_else(|| system::read(message))
            .or_else(|| system::network(message))
            .or_else(|| real_root::read(message)),
        // The log starts within the name.
        name if "ignition".ends_with(name) => ignition::read(message),
        _ => real_root::read(message).or_else(|| system::helper(message)),
    }
}

/// A prompt ends with no line break, and means the same whatever follows it.
pub(super) fn prompt(message: &Message) -> Option<Sign> {
    if !message.speaker.is_empty() || message.uptime.is_some() {
        return None;
    }
    if message.starts(&["grub>", "grub rescue>", "Shell>"]) || message.text.ends_with(" grub>") {
        return Some(Sign::Halted { cause: Cause::Bootloader, lasting: true });
    }
    if message.starts(&[
        "(or press Control-D to continue",
        "(or type Control-D to continue",
        ":/#",
        "dracut:/#",
        "(initramfs)",
    ]) {
        return Some(Sign::Emergency);
    }
    let (host, _) = message.text.split_once(" login:")?;
    let is_host = host != "Last" && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    is_host.then(|| Sign::Login { named: !host.starts_with("localhost") })
}
