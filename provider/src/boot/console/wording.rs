//! A diagnosis in words.

use super::{Cause, Diagnosis, Stage};

impl Diagnosis {
    /// One sentence on where the boot stands and what stops it. It quotes no line.
    pub fn finding(&self) -> String {
        let place = match self.stage {
            _ if self.pre_booted => "Ignition ran before this VSI existed, so its user data was never read",
            _ if self.no_config && self.cause == Cause::ConfigInvalid => {
                return "Ignition found no user data and went on without a config, so the guest can never join.".into();
            }
            Stage::Unknown => "The console does not show where the boot stands",
            Stage::Firmware => "The kernel has not started",
            Stage::Kernel => "The kernel has started and Ignition has not",
            Stage::Network => "The initramfs is bringing up the network",
            Stage::Fetch => "Ignition is getting its config",
            Stage::Provision => "The initramfs is setting up disks and files",
            Stage::FirstBoot if self.ignited => "Ignition has finished and the real root is starting",
            Stage::FirstBoot => "The real root is starting, with no sign yet that Ignition applied this VSI's config",
            Stage::Booted if self.ignited => "Ignition has finished and the guest has booted",
            Stage::Booted => "The guest has booted, with no sign yet that Ignition applied this VSI's config",
            Stage::OtherOs if !matches!(self.cause, Cause::None | Cause::Waiting) => {
                "An image without Ignition started"
            }
            Stage::OtherOs => "The image has no Ignition, so it does not apply an Ignition config",
        };
        let obstacle = match self.cause {
            Cause::None => return format!("{place}."),
            Cause::Waiting => return format!("{place}, and a job is running without errors."),
            Cause::NoNetwork => "the guest has no DHCP lease or no route",
            Cause::Dns => "the server's name does not resolve",
            Cause::Refused => "the server refuses the connection",
            Cause::Timeout => "its requests get no answer",
            Cause::HttpError => "the server answers with an HTTP error",
            Cause::TlsUnknownAuthority => "the server's certificate is not signed by a CA that it trusts",
            Cause::TlsExpired => "a certificate has expired or is not yet valid",
            Cause::TlsName => "the server's certificate is for another name",
            Cause::Proxy => "the proxy is unreachable or refuses the request",
            Cause::ConfigInvalid => "the config cannot be used",
            Cause::Disk => "a disk or a filesystem failed",
            Cause::Emergency => "a failure sent the boot to the emergency shell",
            Cause::KernelPanic => "the kernel panicked",
            Cause::Bootloader => "the firmware or GRUB stopped",
            Cause::ImagePull => "a container image cannot be pulled",
            Cause::OsUpdate => "the OS update fails",
        };
        format!("{place}, but {obstacle}.")
    }

    /// What to do about it. Empty when nothing is wrong.
    pub fn advice(&self) -> &'static str {
        match self.cause {
            _ if self.pre_booted => "Use an image that has never been booted: Ignition runs only on the first boot.",
            Cause::None | Cause::Waiting if self.stage == Stage::OtherOs => {
                "Set providerSpec.image to a CoreOS image, or give this image user data that it understands."
            }
            Cause::None | Cause::Waiting => "",
            Cause::NoNetwork => "A new VSI may get a network. If it does not, check the subnet and its routes.",
            Cause::Dns => "Check the host name in the user data, and that the VPC's resolver serves its DNS zone.",
            Cause::Refused => {
                "Check that the config server is running, and that its load balancer listens on that port and has \
                 healthy members."
            }
            Cause::Timeout => {
                "Check the security groups, network ACLs and routes between the subnet and the address that does not \
                 answer. If other VSIs there boot, a new one may too."
            }
            Cause::HttpError => {
                "Check the URL in the user data, whose path must name a MachineConfigPool that has a rendered config, \
                 and read the config server's log."
            }
            Cause::TlsUnknownAuthority => {
                "Put the CA that signed the server's certificate in the user data Secret. The Secret may be another \
                 cluster's, or older than a rotation of the CA."
            }
            Cause::TlsExpired => {
                "Renew the server's certificate or the CA in the user data, whichever the dates point to."
            }
            Cause::TlsName => {
                "Use a host name in the user data that the certificate lists, and check that DNS leads to this \
                 cluster's server."
            }
            Cause::Proxy => "Check the proxy's address and credentials in the user data, or add the server to noProxy.",
            Cause::ConfigInvalid if self.no_config => {
                "Its config drive may have come late, so a new VSI may boot. If that recurs, check that the image is \
                 built for IBM Cloud."
            }
            Cause::ConfigInvalid => {
                "Correct the user data or the config that it fetches: it must be Ignition JSON, of a spec version that \
                 the image supports. `vsictl validate` checks the user data."
            }
            Cause::Disk if self.new_vsi_helps => "A new VSI gets new volumes, and may boot.",
            Cause::Disk => {
                "Check that each device that the config or the image names exists on the VSI, and is big enough."
            }
            Cause::Emergency => "Fix what the failed unit reports, in the image, the config or the VSI's volumes.",
            Cause::KernelPanic if self.new_vsi_helps => {
                "A new VSI may boot. If it does not, try another image or profile."
            }
            Cause::KernelPanic => "Check that the image was imported whole, and that it supports the profile.",
            Cause::Bootloader if self.new_vsi_helps => "A new VSI may boot. If it does not, import the image again.",
            Cause::Bootloader => {
                "Import the image again, and check that it suits the profile's firmware and boot mode."
            }
            Cause::ImagePull => {
                "Check that the subnet can reach the registry, and check the cluster's pull secret, mirrors and \
                 trusted CAs."
            }
            Cause::OsUpdate => {
                "Check the pool's extensions, kernel type and OS image, and read the journal of \
                 machine-config-daemon-firstboot on the guest."
            }
        }
    }
}
