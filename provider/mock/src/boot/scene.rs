//! The ways in which a boot can go wrong.

use serde::{Deserialize, Serialize};

/// A boot that goes wrong. None of them ends in a [`ready`](crate::Instance::ready) guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scene {
    /// Ignition retries: the network is unreachable.
    NoNetwork,
    /// Ignition retries: the name of its source does not resolve.
    Dns,
    /// Ignition retries: the port of its source is closed.
    Refused,
    /// Ignition retries: its source does not answer.
    Timeout,
    /// Ignition retries: its source answers 500.
    HttpError,
    /// Ignition retries: it does not trust the certificate.
    TlsUnknownAuthority,
    /// Ignition retries: the certificate has expired.
    TlsExpired,
    /// Ignition retries: the certificate is for another name.
    TlsName,
    /// Ignition retries: the name of its proxy does not resolve.
    Proxy,
    /// Ignition fails: it does not know the config's version.
    ConfigInvalid,
    /// Ignition fails: the config names a disk that is not there.
    DiskMissing,
    /// Ignition fails: a disk gives I/O errors.
    DiskError,
    /// Ignition's `files` stage passes, but the initramfs then drops to the emergency shell.
    Emergency,
    /// The kernel panics.
    KernelPanic,
    /// GRUB stops at its rescue prompt.
    Bootloader,
    /// It ignites, and then retries an image pull. It runs sshd.
    ImagePull,
    /// It ignites, and then retries its first OS update. It runs sshd.
    OsUpdate,
    /// Ignition's fetch job runs for ever, and shows only systemd's spinner.
    Waiting,
    /// The config drive is late, so it boots with no config. It runs sshd.
    NoConfig,
    /// The image was booted before, so Ignition does not run. It runs sshd.
    PreBooted,
    /// The image has cloud-init and no Ignition. It runs sshd.
    OtherOs,
}

impl Scene {
    /// Every scene.
    pub const ALL: [Self; 21] = [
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
        Self::DiskMissing,
        Self::DiskError,
        Self::Emergency,
        Self::KernelPanic,
        Self::Bootloader,
        Self::ImagePull,
        Self::OsUpdate,
        Self::Waiting,
        Self::NoConfig,
        Self::PreBooted,
        Self::OtherOs,
    ];

    pub(crate) fn ignites(self) -> bool {
        matches!(self, Self::ImagePull | Self::OsUpdate)
    }

    pub(crate) fn reaches_real_root(self) -> bool {
        self.ignites() || matches!(self, Self::NoConfig | Self::PreBooted | Self::OtherOs)
    }
}
