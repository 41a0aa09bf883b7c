//! What each kind of boot prints. [`Facts`](super::facts::Facts) fills in the words in braces.

use super::Scene;

/// Pieces of text, each of one or more whole lines, or a prompt.
type Text = &'static [&'static str];

/// The parts of a boot, in the order in which they are printed.
#[derive(Clone, Copy)]
pub(super) struct Script {
    /// Spread over the boot time.
    pub(super) opening: Text,
    /// Printed when the boot time is over.
    pub(super) outcome: Text,
    /// Repeated from then on.
    pub(super) retry: Option<&'static str>,
    /// Printed when the guest is let go on. `None` if only a new boot can mend it.
    pub(super) recovery: Option<Text>,
}

macro_rules! ok {
    ($verb:literal, $unit:literal) => {
        concat!("[\x1b[0;32m  OK  \x1b[0m] ", $verb, " \x1b[0;1;39m", $unit, "\x1b[0m.\n")
    };
}

macro_rules! starting {
    ($unit:literal) => {
        concat!("         Starting \x1b[0;1;39m", $unit, "\x1b[0m...\n")
    };
}

macro_rules! failed {
    ($service:literal, $unit:literal) => {
        concat!(
            "{t} systemd[1]: ",
            $service,
            ".service: Main process exited, code=exited, status=1/FAILURE\n",
            "{t} systemd[1]: ",
            $service,
            ".service: Failed with result 'exit-code'.\n",
            "[\x1b[0;1;31mFAILED\x1b[0m] Failed to start \x1b[0;1;39m",
            $unit,
            "\x1b[0m.\n",
            "See 'systemctl status ",
            $service,
            ".service' for details.\n",
        )
    };
}

macro_rules! ignition {
    ($pid:literal: $($line:expr),+ $(,)?) => {
        concat!($("{t} ignition[", $pid, "]: ", $line, "\n"),+)
    };
}

macro_rules! get_error {
    ($($error:literal),+) => {
        ignition!(790: "GET {source}: attempt #{attempt}", concat!("GET error: Get \"{source}\": ", $($error),+))
    };
}

macro_rules! spinner {
    () => {
        "\x1b[K[\x1b[0;1;31m*\x1b[0m     ] A start job is running for Ignition (fetch) ({elapsed} / no limit)\n"
    };
}

const FIRMWARE: &str = "SeaBIOS (version 1.16.3-2)\nBooting from Hard Disk...\n";
const KERNEL: &str = "\
{t} Linux version 5.14.0-570.19.1.el9_6.x86_64 (mockbuild@builder.example.test) #1 SMP PREEMPT_DYNAMIC
{t} rtc_cmos 00:04: setting system clock to {clock} UTC ({epoch})
";
const OFFLINE_STARTS: &str =
    concat!(starting!("Ignition (fetch-offline)"), ignition!(640: "Ignition 2.21.0", "Stage: fetch-offline"));
/// A guest that hangs later has reported an error and a success by then, and neither means anything.
const OFFLINE_ENDS: &str = concat!(
    ignition!(640: "failed to fetch config: resource requires networking", "Ignition finished successfully"),
    ok!("Finished", "Ignition (fetch-offline)"),
);
const FETCH_STARTS: &str = concat!(starting!("Ignition (fetch)"), ignition!(790: "Ignition 2.21.0", "Stage: fetch"));
const FETCH_ENDS: &str = concat!(
    ignition!(790: "GET {source}: attempt #{attempt}", "GET result: OK", "fetch: fetch complete"),
    ignition!(790: "fetch: fetch passed", "Ignition finished successfully"),
    ok!("Finished", "Ignition (fetch)"),
);
const DISKS_STARTS: &str = concat!(starting!("Ignition (disks)"), ignition!(860: "Ignition 2.21.0", "Stage: disks"));
const FILES: &str = concat!(
    ignition!(1020: "Ignition 2.21.0", "Stage: files", "files: files passed", "Ignition finished successfully"),
    ok!("Finished", "Ignition (files)"),
);
const SUBSEQUENT: &str = ok!("Reached target", "Subsequent (Not Ignition) boot complete");
const SWITCH_ROOT: &str = "{t} systemd[1]: Switching root.\n";
const SSHD: &str = concat!(ok!("Started", "Network Manager"), ok!("Started", "OpenSSH server daemon"));
const PULL_STARTS: &str = starting!("Machine Config Daemon Pull");
const PULL_ENDS: &str =
    concat!(ok!("Finished", "Machine Config Daemon Pull"), starting!("Machine Config Daemon Firstboot"));
const UPDATE_ENDS: &str = ok!("Finished", "Machine Config Daemon Firstboot");
const BANNER: &str = concat!(
    ok!("Started", "Serial Getty on ttyS0"),
    "\nRed Hat Enterprise Linux CoreOS 9.6.20250523-0\nens3: {address}\n"
);
const LOGIN: &str = "Ignition: ran on {ran}\nIgnition: user-provided config was applied\n{name} login: ";
const EMERGENCY: &str = "
Generating \"/run/initramfs/rdsosreport.txt\"

Entering emergency mode. Exit the shell to continue.
Type \"journalctl\" to view system logs.

Press Enter for maintenance
(or press Control-D to continue): ";

const UP_TO_FETCH: Text = &[FIRMWARE, KERNEL, OFFLINE_STARTS, OFFLINE_ENDS, FETCH_STARTS];
const UP_TO_DISKS: Text = &[FIRMWARE, KERNEL, OFFLINE_STARTS, OFFLINE_ENDS, FETCH_STARTS, FETCH_ENDS, DISKS_STARTS];
const UP_TO_ROOT: Text = &[FIRMWARE, KERNEL, OFFLINE_STARTS, OFFLINE_ENDS, FETCH_STARTS, FETCH_ENDS, FILES];
const WITHOUT_IGNITION: Text = &[FIRMWARE, KERNEL, SUBSEQUENT];

const CONFIG_INVALID: Text = &[
    ignition!(640: "failed to fetch config: unsupported config version"),
    ignition!(640: "failed to acquire config: unsupported config version"),
    ignition!(640: "Ignition failed: unsupported config version"),
    failed!("ignition-fetch-offline", "Ignition (fetch-offline)"),
    EMERGENCY,
];
const DISK_MISSING: Text = &[
    ignition!(860: "disks: createPartitions: op(1): [started]  waiting for devices [/dev/vde]"),
    "[\x1b[0;1;31m TIME \x1b[0m] Timed out waiting for device \x1b[0;1;39m/dev/vde\x1b[0m.\n",
    ignition!(860: "disks failed"),
    ignition!(860: "Ignition failed: create partitions failed: failed to wait on disks devs: \
                    device unit dev-vde.device timeout"),
    failed!("ignition-disks", "Ignition (disks)"),
    EMERGENCY,
];
const DISK_ERROR: Text = &[
    "{t} I/O error, dev vde, sector 2048 op 0x1:(WRITE) flags 0x8800 phys_seg 16 prio class 2\n",
    "{t} Buffer I/O error on dev vde, logical block 256, lost async page write\n",
    ignition!(860: "Ignition failed: failed to create filesystems: mkfs failed: exit status 1: Cmd: \"mkfs.xfs\" \
                    \"-f\" \"/run/ignition/dev_aliases/dev/vde\" Stdout: \"\" \
                    Stderr: \"mkfs.xfs: pwrite failed: Input/output error\\n\""),
    failed!("ignition-disks", "Ignition (disks)"),
    EMERGENCY,
];
const BOOT_EDIT_FAILS: Text = &[
    starting!("CoreOS Boot Edit"),
    "{t} coreos-boot-edit[1090]: Error: System has 2 devices with a filesystem labeled 'boot': \
     [\"/dev/vda3\", \"/dev/vde3\"]\n",
    failed!("coreos-boot-edit", "CoreOS Boot Edit"),
    ok!("Started", "Emergency Shell"),
    EMERGENCY,
];
const PANIC: Text = &["\
{t} Initramfs unpacking failed: invalid magic at start of compressed archive
{t} Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)
{t} CPU: 0 PID: 1 Comm: swapper/0 Not tainted 5.14.0-570.19.1.el9_6.x86_64 #1
{t} ---[ end Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0) ]---
"];
const GRUB_RESCUE: Text = &["\
GRUB loading.
Welcome to GRUB!

error: ../../grub-core/kern/disk.c:236:no such partition.
Entering rescue mode...
grub rescue> "];
const PULL_FAILS: &str = "\
{t} sh[2410]: Trying to pull {image}...
{t} sh[2410]: Error: initializing source docker://{image}: pinging container registry registry.example.test: \
Get \"https://registry.example.test/v2/\": dial tcp 192.0.2.80:443: i/o timeout
";
const UPDATE_FAILS: &str = "\
{t} machine-config-daemon[2520]: I{klog}    2520 update.go:2700] Running: rpm-ostree update --install libreswan
{t} machine-config-daemon[2520]: error: Packages not found: libreswan
{t} machine-config-daemon[2520]: W{klog}    2520 firstboot_complete_machineconfig.go:65] \
error: error running rpm-ostree update --install libreswan: exit status 1
";
const NO_DRIVE: &str = ignition!(640:
    "config drive (\"/dev/disk/by-label/cidata\") not found. Waiting...",
    "cidata drive was not available in time. Continuing without a config...",
    "not a config (empty): provider config was empty, continuing with empty cache config",
);
const NO_CONFIG_LOGIN: &str =
    "Ignition: ran on {ran}\n\x1b[0;33mIgnition: no config provided by user\x1b[0m\nlocalhost login: ";
const PRE_BOOTED_LOGIN: &str = "\
Ignition: ran on {long ago} (at least 2 boots ago)
Ignition: user-provided config was applied
golden-image login: ";
const OTHER_KERNEL: &str = "{t} Linux version 6.8.0-60-generic (buildd@builder.example.test) #63-Ubuntu SMP\n";
const CLOUD_INIT: Text = &[
    "{t} cloud-init[880]: Cloud-init v. 25.1.2-0ubuntu0~24.04.1 running 'modules:final'\n",
    ok!("Started", "OpenBSD Secure Shell server"),
    ok!("Reached target", "Cloud-init target"),
    "\nUbuntu 24.04.2 LTS {name} ttyS0\n\n{name} login: ",
];

impl Script {
    /// The script of a scene, or of a healthy boot. Ignition does not run `again` once it has passed.
    pub(super) fn of(scene: Option<Scene>, again: bool) -> Self {
        let ends = |opening, outcome| Self { opening, outcome, retry: None, recovery: None };
        let fetches = |retry| Self {
            opening: UP_TO_FETCH,
            outcome: &[],
            retry: Some(retry),
            recovery: Some(&[FETCH_ENDS, FILES, SWITCH_ROOT, SSHD, PULL_STARTS, PULL_ENDS, UPDATE_ENDS, BANNER, LOGIN]),
        };
        let ignites = |outcome, retry, recovery: Text| Self {
            opening: if again { WITHOUT_IGNITION } else { UP_TO_ROOT },
            outcome,
            retry,
            recovery: Some(recovery),
        };
        let Some(scene) = scene else {
            return match again {
                true => ignites(&[SWITCH_ROOT, SSHD, BANNER, LOGIN], None, &[]),
                false => ignites(&[SWITCH_ROOT, SSHD, PULL_STARTS, PULL_ENDS, UPDATE_ENDS, BANNER, LOGIN], None, &[]),
            };
        };
        match scene {
            Scene::NoNetwork => fetches(concat!(
                get_error!(
                    "dial tcp: lookup {host} on 192.0.2.53:53: dial udp 192.0.2.53:53: ",
                    "connect: network is unreachable"
                ),
                spinner!(),
            )),
            Scene::Dns => fetches(get_error!("dial tcp: lookup {host} on 192.0.2.53:53: no such host")),
            Scene::Refused => fetches(get_error!("dial tcp 192.0.2.10:{port}: connect: connection refused")),
            Scene::Timeout => fetches(get_error!("dial tcp 192.0.2.10:{port}: i/o timeout")),
            Scene::HttpError => {
                fetches(ignition!(790: "GET {source}: attempt #{attempt}", "GET result: Internal Server Error"))
            }
            Scene::TlsUnknownAuthority => {
                fetches(get_error!("tls: failed to verify certificate: x509: certificate signed by unknown authority"))
            }
            Scene::TlsExpired => fetches(get_error!(
                "tls: failed to verify certificate: x509: certificate has expired or is not yet valid: ",
                "current time {clock}Z is after {expiry}Z"
            )),
            Scene::TlsName => fetches(get_error!(
                "tls: failed to verify certificate: x509: certificate is valid for api-int.other.example.test, ",
                "not {host}"
            )),
            Scene::Proxy => {
                fetches(get_error!("proxyconnect tcp: dial tcp: lookup {proxy} on 192.0.2.53:53: no such host"))
            }
            Scene::Waiting => fetches(spinner!()),
            Scene::ConfigInvalid => ends(&[FIRMWARE, KERNEL, OFFLINE_STARTS], CONFIG_INVALID),
            Scene::DiskMissing => ends(UP_TO_DISKS, DISK_MISSING),
            Scene::DiskError => ends(UP_TO_DISKS, DISK_ERROR),
            Scene::Emergency => ends(UP_TO_ROOT, BOOT_EDIT_FAILS),
            Scene::KernelPanic => ends(&[FIRMWARE, KERNEL], PANIC),
            Scene::Bootloader => ends(&[FIRMWARE], GRUB_RESCUE),
            Scene::ImagePull => {
                ignites(&[SWITCH_ROOT, SSHD, PULL_STARTS], Some(PULL_FAILS), &[PULL_ENDS, UPDATE_ENDS, BANNER, LOGIN])
            }
            Scene::OsUpdate => {
                ignites(&[SWITCH_ROOT, SSHD, PULL_STARTS, PULL_ENDS], Some(UPDATE_FAILS), &[UPDATE_ENDS, BANNER, LOGIN])
            }
            Scene::NoConfig => ends(
                &[FIRMWARE, KERNEL, OFFLINE_STARTS, NO_DRIVE, FILES],
                &[SWITCH_ROOT, SSHD, BANNER, NO_CONFIG_LOGIN],
            ),
            Scene::PreBooted => ends(WITHOUT_IGNITION, &[SWITCH_ROOT, SSHD, BANNER, PRE_BOOTED_LOGIN]),
            Scene::OtherOs => ends(&[FIRMWARE, OTHER_KERNEL], CLOUD_INIT),
        }
    }
}
