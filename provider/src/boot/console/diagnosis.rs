//! What a console says of a boot, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a boot stands, what stops it, and whether another VSI would fare better.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where the boot stands.
    pub stage: Stage,
    /// What stops it.
    pub cause: Cause,
    /// Ignition completed with this VSI's config, and the real root started.
    pub ignited: bool,
    /// The fault may be this VSI's alone, so an identical successor might boot. True while nothing is known.
    pub new_vsi_helps: bool,
    /// The deciding lines, cleaned and redacted: at most 3, of at most 300 characters.
    pub lines: Vec<String>,
    /// Ignition found no user data, and went on without a config.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_config: bool,
    /// Ignition ran before this VSI existed, on the machine that its image was taken from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pre_booted: bool,
    /// The guest has reached its login prompt, or cloud-init has finished, in this boot.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub at_login: bool,
}

impl Default for Diagnosis {
    fn default() -> Self {
        Self {
            stage: Stage::Unknown,
            cause: Cause::None,
            ignited: false,
            new_vsi_helps: true,
            lines: Vec::new(),
            no_config: false,
            pre_booted: false,
            at_login: false,
        }
    }
}

impl Diagnosis {
    /// Whether something is wrong, as opposed to a boot that is under way or done.
    pub fn is_fault(&self) -> bool {
        !matches!(self.cause, Cause::None | Cause::Waiting) || self.pre_booted || self.stage == Stage::OtherOs
    }

    /// Whether Ignition went on without a config. Such a guest reaches sshd, and can never join.
    pub fn got_no_config(&self) -> bool {
        self.no_config
    }
}

/// Where a boot stands. `Unknown` sorts first, and the rest in the order of a boot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Before the kernel.
    Firmware = 1,
    /// Before Ignition.
    Kernel,
    /// The initramfs lacks a network.
    Network,
    /// Getting or parsing the config.
    Fetch,
    /// Disks, files, switching root.
    Provision,
    /// The real root's start-up and OS update.
    FirstBoot,
    /// A login prompt or a kubelet.
    Booted,
    /// An image without Ignition.
    OtherOs,
    /// No telling, or a stage that a newer release stored.
    #[default]
    #[serde(other)]
    Unknown = 0,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: [Self; 9] = [
        Self::Unknown,
        Self::Firmware,
        Self::Kernel,
        Self::Network,
        Self::Fetch,
        Self::Provision,
        Self::FirstBoot,
        Self::Booted,
        Self::OtherOs,
    ];

    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Firmware => "firmware",
            Self::Kernel => "kernel",
            Self::Network => "network",
            Self::Fetch => "fetch",
            Self::Provision => "provision",
            Self::FirstBoot => "first-boot",
            Self::Booted => "booted",
            Self::OtherOs => "other-os",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What stops a boot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// No lease or route.
    NoNetwork,
    /// A name does not resolve.
    Dns,
    /// The port is closed.
    Refused,
    /// No answer.
    Timeout,
    /// A status of 4xx or 5xx.
    HttpError,
    /// The certificate is not trusted.
    TlsUnknownAuthority,
    /// The certificate is out of date.
    TlsExpired,
    /// The certificate is for another name.
    TlsName,
    /// The proxy is unreachable, or refuses.
    Proxy,
    /// The config is missing or unusable.
    ConfigInvalid,
    /// A device or a filesystem failed.
    Disk,
    /// The emergency shell, for another reason.
    Emergency,
    /// The kernel halted.
    KernelPanic,
    /// GRUB or the firmware stopped.
    Bootloader,
    /// A registry failed, after Ignition.
    ImagePull,
    /// rpm-ostree failed, after Ignition.
    OsUpdate,
    /// A job runs, without errors.
    Waiting,
    /// Nothing listed here, or a cause that a newer release stored.
    #[default]
    #[serde(other)]
    None,
}

impl Cause {
    /// Every cause.
    pub const ALL: [Self; 18] = [
        Self::None,
        Self::NoNetwork,
        Self::Dns,
        Self::Refused,
        Self::Timeout,
        Self::HttpError,
        Self::TlsUnknownAuthority,
        Self::TlsExpired,
        Self::TlsName,
        Self::Proxy,
        Self::ConfigInvalid,
        Self::Disk,
        Self::Emergency,
        Self::KernelPanic,
        Self::Bootloader,
        Self::ImagePull,
        Self::OsUpdate,
        Self::Waiting,
    ];

    /// The name that is stored and shown.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::NoNetwork => "no-network",
            Self::Dns => "dns",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::HttpError => "http-error",
            Self::TlsUnknownAuthority => "tls-unknown-authority",
            Self::TlsExpired => "tls-expired",
            Self::TlsName => "tls-name",
            Self::Proxy => "proxy",
            Self::ConfigInvalid => "config-invalid",
            Self::Disk => "disk",
            Self::Emergency => "emergency",
            Self::KernelPanic => "kernel-panic",
            Self::Bootloader => "bootloader",
            Self::ImagePull => "image-pull",
            Self::OsUpdate => "os-update",
            Self::Waiting => "waiting",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn names_are_stored_as_they_are_shown() {
        assert_eq!(json!(Stage::ALL), json!(Stage::ALL.map(|stage| stage.to_string())));
        assert_eq!(json!(Cause::ALL), json!(Cause::ALL.map(|cause| cause.to_string())));
        assert!(Stage::ALL.is_sorted());
    }

    #[test]
    fn what_a_newer_release_stored_is_read_as_nothing_known() {
        let stored = json!({"stage": "attestation", "cause": "tpm", "more": 1});
        assert_eq!(from_value::<Diagnosis>(stored).unwrap(), Diagnosis::default());
        assert!(Diagnosis::default().new_vsi_helps);
    }
}
