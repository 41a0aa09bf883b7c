//! systemd's status lines. A unit goes by its description, by its name, or since version 250 by both.

use super::{Proof, Sign, ignition};
use crate::boot::console::line::{Message, has};
use crate::boot::{Cause, Stage};

/// The machine config daemon's units. A narrow console drops the middle of a name.
const UPDATE: [&str; 4] = ["Machine Config Daemon", "machine-config-daemon", "Daemon Pull", "Daemon Firstboot"];
const KUBELET: [&str; 2] = ["Kubernetes Kubelet", "kubelet.service"];
/// Units that only a cluster's config writes or enables.
const FROM_CONFIG: [&str; 9] = [
    "Container Runtime Interface",
    "crio.service",
    "Configures OVS",
    "ovs-configuration",
    "system reserved for the kubelet",
    "kubelet-auto-node-size",
    "nodeip-configuration",
    "non-localhost hostname",
    "node-valid-hostname",
];
/// Units of the real root that run only on the boot in which Ignition did.
const AFTER_IGNITION: [&str; 2] = ["Mark Ignition Boot Complete", "ignition-firstboot-complete"];
/// D-Bus, NetworkManager, the journal and targets such as Basic System are missing because the initramfs has them too.
/// It also has a unit with `agetty` in its name.
const REAL_ROOT: [&str; 20] = [
    "OpenSSH",
    "sshd",
    "Serial Getty",
    "Getty on",
    "getty@",
    "getty.target",
    "Login Prompts",
    "Login Service",
    "User Login Management",
    "Permit User Sessions",
    "Multi-User System",
    "multi-user.target",
    "NTP client/server",
    "chronyd",
    "Security Auditing Service",
    "Open vSwitch",
    "CRI-O",
    "rpm-ostree System Management",
    "Ignition Status Issue Files",
    "Ignition (delete config)",
];
/// Units of the initramfs that start only once the config is in hand.
const PROVISION: [&str; 9] = [
    "CoreOS Boot Edit",
    "coreos-boot-edit",
    "Post Ignition Checks",
    "Grow Root Filesystem",
    "OSTree Prepare OS",
    "ostree-prepare-root",
    "Ignition Complete",
    "Switch Root",
    "switch-root",
];
const GIVES_UP: [&str; 4] =
    ["Failed to switch root", "Failed to execute /sbin/init", "Failed to execute fallback shell", "Freezing execution"];
const NETWORK: [&str; 4] = ["nm-initrd", "nm-wait-online-initrd", "wait-online-initrd", "CoreOS Enable Network"];

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Running,
    Done,
    Failed,
}

pub(super) fn read(message: &Message) -> Option<Sign> {
    let text = message.text;
    let after = |verbs: &[&str]| verbs.iter().find_map(|verb| text.strip_prefix(verb));
    if let Some(job) = running_job(message) {
        unit(job, State::Running)
    } else if let Some(name) = after(&["Starting "]) {
        unit(name, State::Starting)
    } else if let Some(name) = after(&["Started ", "Finished ", "Reached target "]) {
        unit(name, State::Done)
    } else if let Some(name) = after(&["Stopped target "]) {
        unit(name, State::Done).filter(|sign| *sign == Sign::NotFirstBoot)
    } else if let Some(name) = after(&["Failed to start "]) {
        unit(name, State::Failed)
    } else if let Some((name, _)) = text.split_once(": Failed with result") {
        unit(name, State::Failed)
    } else if let Some(device) = after(&["Timed out waiting for device ", "Failed to mount "]) {
        has(device, &["disk", "vd", "sd", "nvme", "mapper", "sysroot"]).then_some(Sign::DiskMissing)
    } else if message.starts(&GIVES_UP) || text.ends_with(", freezing.") {
        Some(Sign::Halted { cause: Cause::Emergency, lasting: true })
    } else if message.starts(&["Failed to load SELinux policy"]) {
        Some(Sign::Detail)
    } else {
        matches!(text, "Switching root." | "Switching root").then_some(Sign::SwitchesRoot)
    }
}

/// The job that a spinner waits for.
pub(in crate::boot::console) fn running_job<'a>(message: &Message<'a>) -> Option<&'a str> {
    let text = message.text;
    // With several jobs, it begins `(1 of 2)`.
    let text = text.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(text, |(_, rest)| rest);
    if let Some(job) = text.strip_prefix("A start job is running for ") {
        let timer = job.rmatch_indices(" (").find(|(at, _)| job[at + 2..].starts_with(|c: char| c.is_ascii_digit()));
        return Some(timer.map_or(job, |(at, _)| &job[..at]));
    }
    Some(text.strip_prefix("Job ")?.split_once("start running")?.0.trim_end_matches('/'))
}

fn unit(name: &str, state: State) -> Option<Sign> {
    let is = |names: &[&str]| has(name, names);
    if let Some(stage) = ignition_stage(name) {
        let place = ignition::stage_named(stage)?;
        return match (state, stage) {
            (State::Failed, "disks" | "mount") => Some(Sign::IgnitionFailed(Cause::Disk)),
            (State::Failed, "fetch-offline") => Some(Sign::IgnitionFailed(Cause::ConfigInvalid)),
            (State::Failed, _) => Some(Sign::IgnitionFailed(Cause::Emergency)),
            (State::Running, _) => Some(Sign::Waits(place)),
            (State::Done, "fetch-offline") => None,
            (State::Done, "files") => Some(Sign::FilesPassed),
            (State::Done, _) => Some(Sign::Ignition(Stage::Provision)),
            (State::Starting, _) => Some(Sign::Ignition(place)),
        };
    }
    Some(match state {
        State::Failed if is(&UPDATE) && is(&["Pull", "pull"]) => Sign::UpdateFailed(Cause::ImagePull),
        State::Failed if is(&UPDATE) => Sign::UpdateFailed(Cause::OsUpdate),
        State::Failed => Sign::UnitFailed,
        State::Running if is(&UPDATE) => Sign::Updating,
        State::Done if is(&UPDATE) => Sign::UpdateStepDone,
        _ if is(&["Not Ignition", "ignition-subsequent", "Ignition Subsequent", "diskful-subsequent"]) => {
            Sign::NotFirstBoot
        }
        _ if is(&["Emergency Shell", "Emergency Mode", "emergency.service", "emergency.target"]) => Sign::Emergency,
        _ if is(&["cloud-init", "Cloud-init", "OpenBSD Secure Shell"]) => Sign::OtherOs,
        _ if is(&KUBELET) => Sign::Kubelet,
        _ if is(&UPDATE) || is(&FROM_CONFIG) => Sign::RealRoot(Proof::Config),
        _ if is(&AFTER_IGNITION) => Sign::RealRoot(Proof::Completed),
        _ if is(&REAL_ROOT) => Sign::RealRoot(Proof::None),
        State::Running if is(&NETWORK) => Sign::Waits(Stage::Network),
        State::Running if is(&PROVISION) => Sign::Waits(Stage::Provision),
        State::Running => Sign::Waits(Stage::Unknown),
        State::Starting if is(&NETWORK) => Sign::NeedsNetwork,
        _ if is(&PROVISION) => Sign::Reached(Stage::Provision),
        _ => return None,
    })
}

/// `fetch` for `Ignition (fetch)` and for `ignition-fetch.service`.
fn ignition_stage(name: &str) -> Option<&str> {
    let is_ignition = name.starts_with("ignition-") || name.starts_with("Ignition (");
    let described = name.split_once('(').and_then(|(_, rest)| rest.split_once(')')).filter(|_| is_ignition);
    let named = || name.strip_prefix("ignition-")?.split_once(".s");
    described.or_else(named).map(|(stage, _)| stage).filter(|stage| ignition::stage_named(stage).is_some())
}
