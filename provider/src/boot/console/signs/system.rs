//! The firmware, GRUB, the kernel, dracut and the DHCP client.

use super::{Proof, Sign};
use crate::Time;
use crate::boot::console::line::Message;
use crate::boot::{Cause, Stage};

const FIRMWARE: [&str; 8] = [
    "SeaBIOS (",
    "BdsDxe: loading",
    "BdsDxe: starting",
    "Booting from Hard Disk",
    "GRUB loading",
    "Welcome to GRUB",
    "GRUB version",
    "Booting `",
];
const NO_KERNEL: [&str; 9] = [
    "No bootable device",
    "No bootable option",
    "Entering rescue mode",
    "Minimal BASH-like line editing",
    "you need to load the kernel first",
    "Failed to boot both default and fallback",
    "UEFI Interactive Shell",
    "Security Violation",
    "Missing operating system",
];
const EMERGENCY: [&str; 9] = [
    "Entering emergency mode",
    "You are in emergency mode",
    "Generating \"/run/initramfs/rdsosreport",
    "Displaying logs from failed units",
    "Ignition has failed",
    "Press Enter for emergency shell",
    "Press Enter for maintenance",
    "Press Enter for system maintenance",
    "Give root password for maintenance",
];
/// Panics that come from the image or the profile. Any other may be the host's doing.
const LASTING_PANIC: [&str; 6] =
    ["Unable to mount root", "init found", "No working init", "kill init", "on memory", "Out of memory"];

/// A message with no speaker.
pub(super) fn read(message: &Message) -> Option<Sign> {
    Some(if message.has(&["Kernel panic - not syncing"]) {
        Sign::Halted { cause: Cause::KernelPanic, lasting: message.has(&LASTING_PANIC) }
    } else if message.starts(&["dracut: FATAL"]) {
        Sign::Halted { cause: Cause::Emergency, lasting: true }
    } else if message.starts(&["ALERT! "]) && message.has(&["does not exist"]) {
        Sign::DiskMissing
    } else if message.starts(&EMERGENCY) {
        Sign::Emergency
    } else if message.starts(&["Linux version "]) {
        if message.has(&["Ubuntu", "Debian"]) { Sign::OtherOs } else { Sign::Starts(Stage::Kernel) }
    } else if let Some((_, clock)) = message.text.split_once("setting system clock to ") {
        let (seconds, _) = clock.split_once('(')?.1.split_once(')')?;
        Sign::Clock(Time::from_timestamp(seconds.parse().ok()?, 0)?)
    } else if message.starts(&["reboot: System halted"]) {
        Sign::SystemHalted
    } else if message.starts(&["reboot: "]) {
        Sign::Restarts
    } else if is_disk_error(message) {
        Sign::IoError
    } else if message.starts(&["Initramfs unpacking failed", "error: ", "Boot failed: ", "BdsDxe: failed"])
        && !message.has(&NO_KERNEL)
        && !message.has(&["rpm-ostree", "depsolve", "docker://"])
    {
        Sign::Detail
    } else if message.has(&["br-ex", "br-int", "ovn-k8s-mp0"]) && message.has(&["promiscuous mode"]) {
        Sign::RealRoot(Proof::Config)
    } else if let Some(uptime) = message.uptime {
        // Later on, the kernel speaks at any stage.
        return (uptime < 3).then_some(Sign::Reached(Stage::Kernel));
    } else if message.has(&NO_KERNEL) {
        Sign::Halted { cause: Cause::Bootloader, lasting: true }
    } else if message.has(&FIRMWARE) {
        Sign::Starts(Stage::Firmware)
    } else {
        return None;
    })
}

fn is_disk_error(message: &Message) -> bool {
    // Probing an empty CD or floppy drive fails on a healthy guest.
    message.has(&["I/O error", "I/O Error", "failure reading sector"])
        && !message.has(&["dev sr", "dev fd", "dev loop"])
}

/// A program of the initramfs.
pub(super) fn helper(message: &Message) -> Option<Sign> {
    if message.speaker.starts_with("dracut") && message.has(&["does not exist", "Could not boot"]) {
        Some(Sign::DiskMissing)
    } else if message.speaker.starts_with("dracut") && message.has(&["dracut: FATAL"]) {
        Some(Sign::Halted { cause: Cause::Emergency, lasting: true })
    } else if super::is_io_error(message.text) {
        Some(Sign::IoError)
    } else {
        message.starts(&["Error", "error", "ERROR", "fatal", "FATAL"]).then_some(Sign::Detail)
    }
}

pub(super) fn network(message: &Message) -> Option<Sign> {
    let is_dhcp4 = message.has(&["dhcp4 ("]);
    // NetworkManager also says "no lease" as a healthy transaction begins.
    let is_late = message.uptime.is_some_and(|seconds| seconds > 45);
    if (message.has(&["dhcp4 (", "dhcp6 ("]) && message.has(&["new lease", "-> bound"]))
        || message.has(&["DHCPv4 address", "DHCPACK"])
    {
        Some(Sign::Lease)
    } else if message.has(&["ip-config-unavailable", "No DHCPOFFERS", "DHCP lease lost"])
        || (is_dhcp4 && message.has(&["timed out", "-> timeout", "-> expire", "-> fail"]))
        || (is_dhcp4 && is_late && message.has(&["no lease"]))
    {
        Some(Sign::NoLease)
    } else {
        ((is_dhcp4 && message.has(&["beginning transaction"])) || message.has(&["DHCPDISCOVER"]))
            .then_some(Sign::AsksForLease)
    }
}
