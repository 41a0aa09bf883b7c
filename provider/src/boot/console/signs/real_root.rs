//! The login banner, and the programs of the real root.

use chrono::{NaiveDateTime, TimeDelta};

use super::{Proof, Sign};
use crate::boot::Cause;
use crate::boot::console::line::Message;

const WITH_IGNITION: [&str; 4] = ["CoreOS", "Flatcar", "MicroOS", "Micro "];
const OTHER_SYSTEMS: [&str; 12] = [
    "Ubuntu ",
    "Debian GNU/Linux",
    "Red Hat Enterprise Linux ",
    "CentOS ",
    "Rocky Linux",
    "AlmaLinux",
    "Fedora Linux",
    "SUSE Linux",
    "openSUSE",
    "Oracle Linux",
    "Alpine Linux",
    "Computer is booting, SAC started",
];
const REGISTRY: [&str; 11] = [
    "initializing source",
    "pinging container registry",
    "pinging docker registry",
    "reading manifest",
    "copying system image",
    "reading blob",
    "Source image rejected",
    "unable to pull",
    "rror pulling image",
    "ErrImagePull",
    "ImagePullBackOff",
];
const UPDATE: [&str; 7] = [
    "failed to execute rpm-ostree",
    "error running rpm-ostree",
    "failed to update OS",
    "Could not depsolve",
    "Packages not found",
    "failed to run pivot",
    "failed to apply extensions",
];

pub(super) fn banner(message: &Message) -> Option<Sign> {
    if let Some(report) = message.text.strip_prefix("Ignition: ") {
        return if report.starts_with("user-provided config was applied") {
            Some(Sign::ConfigApplied)
        } else if report.starts_with("no config provided") {
            Some(Sign::NoConfig)
        } else {
            ran_on(report.strip_prefix("ran on ")?)
        };
    }
    let welcome = message.text.strip_prefix("Welcome to ");
    if message.has(&["Initramfs", "dracut"]) || message.uptime.is_some() {
        None
    } else if message.has(&WITH_IGNITION) {
        // The name alone is no sign, since GRUB's menu lists it too. Cut short, it may be the initramfs's.
        welcome.filter(|name| name.ends_with('!')).map(|_| Sign::RealRoot(Proof::None))
    } else {
        let name = welcome.unwrap_or(message.text);
        let is_other = OTHER_SYSTEMS.iter().any(|system| name.starts_with(system)) && !message.has(&["ostree", "Core"]);
        // Half of "Red Hat Enterprise Linux CoreOS" has no version.
        let is_whole = name.contains(|c: char| c.is_ascii_digit()) || name.contains("SAC");
        (is_other && is_whole).then_some(Sign::OtherOs)
    }
}

fn ran_on(date: &str) -> Option<Sign> {
    if date.contains("(this boot)") {
        return Some(Sign::RanOn(None));
    }
    Some(match NaiveDateTime::parse_and_remainder(date, "%Y/%m/%d %H:%M:%S") {
        Ok((time, zone)) if zone.starts_with(" UTC") => Sign::RanOn(Some(time.and_utc())),
        // No zone is further behind UTC.
        Ok((time, _)) => Sign::RanOn(Some(time.and_utc().checked_add_signed(TimeDelta::hours(12))?)),
        Err(_) => Sign::NotFirstBoot,
    })
}

pub(super) fn read(message: &Message) -> Option<Sign> {
    let speaker = message.speaker;
    let is_error = message.has(&["rror", "ailed", "ErrImagePull"]);
    let is_daemon = speaker.starts_with("machine-config") || message.has(&["firstboot_complete_machineconfig"]);
    Some(if message.starts(&["Cloud-init v."]) && message.has(&[" finished at "]) {
        Sign::CloudInitDone
    } else if speaker == "cloud-init" || message.starts(&["Cloud-init v.", "ci-info:"]) {
        Sign::OtherOs
    } else if is_error && message.has(&REGISTRY) {
        Sign::UpdateFailed(Cause::ImagePull)
    } else if ["kubenswrapper", "kubelet", "hyperkube"].contains(&speaker) {
        Sign::Kubelet
    } else if message.has(&UPDATE) || ((is_daemon || speaker == "rpm-ostree") && message.starts(&["error: "])) {
        Sign::UpdateFailed(Cause::OsUpdate)
    } else if message.starts(&["Writing manifest to image destination"])
        || (is_daemon && message.has(&["ebooting", "initiating reboot"]))
    {
        Sign::UpdateStepDone
    } else if is_daemon || message.starts(&["Trying to pull "]) || ["crio", "configure-ovs.sh"].contains(&speaker) {
        Sign::RealRoot(Proof::Config)
    } else if ["sshd", "chronyd", "systemd-logind", "auditd", "rpm-ostree", "podman"].contains(&speaker) {
        Sign::RealRoot(Proof::None)
    } else {
        return None;
    })
}
