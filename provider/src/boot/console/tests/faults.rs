//! Each cause, and when it passes.

use super::*;

const EMERGENCY: &str = "Entering emergency mode. Exit the shell to continue.\n";
const LEASE: &str = "NetworkManager[5]: <info>  [1.5] dhcp4 (eth0): state changed new lease, address=192.0.2.4\n";
const NO_RESOLVER: &str =
    "dial tcp: lookup mcs.invalid on [::1]:53: read udp [::1]:1->[::1]:53: read: connection refused";

#[test]
fn a_failed_request_is_named() {
    for (reason, cause, helps) in [
        (NO_RESOLVER, Cause::NoNetwork, true),
        ("dial tcp [2001:db8::1]:22623: connect: network is unreachable", Cause::NoNetwork, true),
        ("dial tcp 192.0.2.1:22623: connect: no route to host", Cause::NoNetwork, true),
        ("proxyconnect tcp: dial tcp 192.0.2.8:3128: connect: network is unreachable", Cause::NoNetwork, true),
        ("dial tcp: lookup mcs.invalid on 192.0.2.2:53: server misbehaving", Cause::Dns, false),
        ("dial tcp: lookup mcs.invalid on 192.0.2.2:53: read udp 192.0.2.2:53: i/o timeout", Cause::Dns, true),
        ("dial tcp [2001:db8::1]:22623: connect: connection refused", Cause::Refused, false),
        ("EOF", Cause::Refused, false),
        ("net/http: TLS handshake timeout", Cause::Timeout, true),
        ("net/http: timeout awaiting response headers", Cause::Timeout, true),
        ("x509: certificate signed by unknown authority", Cause::TlsUnknownAuthority, false),
        ("x509: certificate has expired or is not yet valid", Cause::TlsExpired, false),
        (
            "x509: cannot validate certificate for 192.0.2.1 because it doesn't contain any IP SANs",
            Cause::TlsName,
            false,
        ),
        ("proxyconnect tcp: dial tcp 192.0.2.8:3128: connect: connection refused", Cause::Proxy, false),
        ("proxyconnect tcp: dial tcp 192.0.2.8:3128: i/o timeout", Cause::Proxy, true),
        ("Forbidden", Cause::Proxy, false),
    ] {
        let stage = if cause == Cause::NoNetwork { Stage::Network } else { Stage::Fetch };
        assert_eq!(verdict(&get_error(reason)), (stage, cause, helps), "{reason}");
        assert!(!read(&get_error(reason)).advice().is_empty());
    }
}

#[test]
fn other_faults_are_named() {
    let failed = |reason: &str| format!("ignition[9]: CRITICAL : Ignition failed: {reason}\n{EMERGENCY}");
    let io_error = "[   30.000000] blk_update_request: I/O error, dev vda, sector 8\n";
    let panic = "[    2.000000] Kernel panic - not syncing: ";
    let file = "ignition[9]: files: createFiles: op(2): GET result: Forbidden\n";
    for (text, stage, cause, helps) in [
        (failed("unsupported config version"), Stage::Fetch, Cause::ConfigInvalid, false),
        (failed("failed to create users/groups: exit status 6"), Stage::Provision, Cause::ConfigInvalid, false),
        (failed("failed to create files: write /sysroot/a: input/output error"), Stage::Provision, Cause::Disk, true),
        (failed("create partitions failed: partition 4 didn't match"), Stage::Provision, Cause::Disk, false),
        (format!("{file}{}", failed("failed to fetch resource")), Stage::Provision, Cause::HttpError, false),
        (
            get_error("x509: bad") + &failed("unable to fetch resource in time"),
            Stage::Fetch,
            Cause::TlsUnknownAuthority,
            false,
        ),
        (
            format!("{FILES_PASSED}[FAILED] Failed to start Switch Root.\n{EMERGENCY}"),
            Stage::Provision,
            Cause::Emergency,
            false,
        ),
        (
            format!("{FILES_PASSED}{io_error}[FAILED] Failed to start x.\n{EMERGENCY}"),
            Stage::Provision,
            Cause::Disk,
            true,
        ),
        (EMERGENCY.into(), Stage::Unknown, Cause::Emergency, true),
        (format!("{panic}No working init found.\n"), Stage::Kernel, Cause::KernelPanic, false),
        (format!("{panic}Fatal machine check\n"), Stage::Kernel, Cause::KernelPanic, true),
        (
            format!("Finished ignition-fetch…on (fetch-offline).\n{}", get_error("EOF")),
            Stage::Fetch,
            Cause::Refused,
            false,
        ),
        (
            format!("ignition[8]: Stage: kargs\nignition[7]: Stage: fetch\n{}", get_error("EOF")),
            Stage::Fetch,
            Cause::Refused,
            false,
        ),
        ("grub> ".into(), Stage::Firmware, Cause::Bootloader, false),
        (
            "error: failure reading sector 0x8 from `hd0'.\ngrub rescue> ".into(),
            Stage::Firmware,
            Cause::Bootloader,
            true,
        ),
        ("BdsDxe: No bootable option or device was found.\n".into(), Stage::Firmware, Cause::Bootloader, false),
        (
            "sh[3]: Error: reading manifest v1: unauthorized\nw login: ".into(),
            Stage::FirstBoot,
            Cause::ImagePull,
            false,
        ),
        (
            "[FAILED] Failed to start Machine Config Daemon Firstboot.\n".into(),
            Stage::FirstBoot,
            Cause::OsUpdate,
            false,
        ),
        ("Debian GNU/Linux 12 w ttyS0\nw login: ".into(), Stage::OtherOs, Cause::None, false),
        (
            "[*     ] Job ignition-disks.service/start running (9s / no limit)\r".into(),
            Stage::Provision,
            Cause::Waiting,
            true,
        ),
    ] {
        assert_eq!(verdict(&text), (stage, cause, helps), "{text}");
    }
}

#[test]
fn a_healthy_boot_never_shows_a_lasting_fault() {
    let text = [
        "error: ../../grub-core/commands/loadenv.c:1:file `/grubenv' not found.\n[    0.000000] Linux version 5.14\n",
        "[    1.000000] I/O error, dev sr0, sector 0\n[FAILED] Failed to start Setup Virtual Console.\n",
        "ignition[6]: Stage: fetch-offline\nignition[6]: failed to fetch config: resource requires networking\n",
        "NetworkManager[5]: <info>  [1.1] dhcp4 (eth0): activation: beginning transaction (timeout in 90 seconds)\n",
        &get_error(NO_RESOLVER),
        &get_error("dial tcp: lookup mcs.invalid: no such host"),
        LEASE,
        &get_error(NO_RESOLVER),
        "ignition[7]: GET result: OK\n",
        FILES_PASSED,
    ];
    assert!(each_prefix(console(), text.concat().as_bytes()).iter().all(|diagnosis| diagnosis.new_vsi_helps));
    assert_eq!(verdict(&text.concat()), (Stage::Provision, Cause::None, true));
}

#[test]
fn a_fault_clears_when_the_boot_moves_past_it() {
    let pull = "sh[3]: Error: initializing source docker://r.invalid/a:v1: refused\n";
    for (fault, then) in [
        (get_error(NO_RESOLVER).as_str(), LEASE),
        (&get_error("EOF"), "ignition[7]: GET result: OK\n"),
        (&get_error("EOF"), "ignition[8]: Stage: disks\n"),
        ("grub> \n", "[    0.000000] Linux version 5.14\n"),
        (EMERGENCY, SWITCH_ROOT),
        (pull, "[  OK  ] Finished Machine Config Daemon Pull.\n"),
        (pull, "kubenswrapper[4]: I0101 Starting\n"),
    ] {
        assert!(read(fault).is_fault() && !read(&format!("{fault}{then}")).is_fault(), "{fault}{then}");
    }
}

#[test]
fn retries_do_not_change_the_diagnosis() {
    for reason in [NO_RESOLVER, "read tcp 192.0.2.4:1->192.0.2.1:22623: read: connection reset by peer"] {
        let mut log = console();
        log.push(get_error(reason).as_bytes());
        let first = log.diagnosis();
        let spinner = "[**    ] A start job is running for Ignition (fetch) (1min / no limit)\r";
        let dhcp = "NetworkManager[5]: dhcp4 (eth1): activation: beginning transaction\n";
        let again = format!("{spinner}{dhcp}{}", get_error(&reason.replace(":1->", ":40000->")));
        assert!(each_prefix(log, again.as_bytes()).iter().all(|diagnosis| *diagnosis == first), "{reason}");
    }
}

#[test]
fn the_emergency_shells_replay_neither_clears_nor_hides_the_reason() {
    let run = format!(
        "{}ignition[7]: GET result: OK\nignition[7]: error at $.storage: path not absolute\n\
         ignition[7]: Ignition failed: config is not valid\n",
        get_error(NO_RESOLVER)
    );
    let shell =
        "[FAILED] Failed to start Ignition (fetch).\nDisplaying logs from failed units: ignition-fetch.service\n";
    let replay: String = run.lines().map(|line| format!("Jan 01 00:00:05 {line}\n")).collect();
    for text in [format!("{run}{shell}{replay}{EMERGENCY}"), format!("{shell}{replay}{EMERGENCY}")] {
        assert_eq!(verdict(&text), (Stage::Fetch, Cause::ConfigInvalid, false));
        assert!(read(&text).lines[0].contains("path not absolute"));
    }
    let not_found = format!(
        "{shell}{ATTEMPT}ignition[7]: GET result: Not Found\nignition[7]: Ignition failed: resource not found\n"
    );
    assert_eq!(verdict(&not_found), (Stage::Fetch, Cause::HttpError, false));
    assert!(read(&not_found).lines[0].contains("/config/w"));
}

#[test]
fn a_guest_that_restarts_in_a_loop_keeps_its_cause() {
    let text = "ignition[7]: Ignition failed: config is not valid\n[ 300.000000] reboot: Restarting system\n\
                [    0.000000] Linux version 5.14\nignition[7]: Stage: fetch-offline\n";
    assert_eq!(verdict(text), (Stage::Fetch, Cause::ConfigInvalid, false));
}

#[test]
fn a_boot_that_stops_short_of_the_real_root_has_a_lasting_fault() {
    let shell = format!("[FAILED] Failed to start OSTree Prepare OS/.\n{EMERGENCY}:/# cat x\n");
    let tang = "ignition[8]: Ignition failed: failed to create luks: Unable to fetch advertisement";
    for (end, cause) in [
        (format!("{SWITCH_ROOT}systemd[1]: Failed to switch root: x\n{EMERGENCY}{SWITCH_ROOT}"), Cause::Emergency),
        (format!("{SWITCH_ROOT}systemd[1]: Freezing execution.\n"), Cause::Emergency),
        (format!("{SWITCH_ROOT}Kernel panic - not syncing: Attempted to kill init!\n"), Cause::KernelPanic),
        (
            format!("{shell}Trying to pull x\nStarted Kubernetes Kubelet.\nStarting sshd\necho login:\n"),
            Cause::Emergency,
        ),
        ("dracut: FATAL: FIPS integrity test failed\nreboot: System halted\n".into(), Cause::Emergency),
        ("reboot: System halted\n".into(), Cause::Emergency),
        (format!("{tang}\n"), Cause::Emergency),
        (format!("{tang}: curl: (6) Could not resolve host: tang.invalid\n"), Cause::Dns),
    ] {
        let text = format!("{ATTEMPT}{FILES_PASSED}{end}");
        assert_eq!(verdict(&text), (Stage::Provision, cause, false), "{end}");
        assert!(each_prefix(console(), text.as_bytes()).iter().all(|it| !it.ignited && !it.at_login), "{end}");
    }
}

#[test]
fn another_os_has_its_own_faults_and_is_up_only_at_its_login() {
    let kernel = "[    0.000000] Linux version 6.8.0-1-generic #1-Ubuntu SMP\n";
    let finished = "[   14.000000] cloud-init[9]: Cloud-init v. 24.4 finished at Tue, 01 Jan 2030\n";
    for (end, cause, at_login) in [
        ("", Cause::None, false),
        ("Kernel panic - not syncing: VFS: Unable to mount root fs\n", Cause::KernelPanic, false),
        (EMERGENCY, Cause::Emergency, false),
        ("(initramfs) ", Cause::Emergency, false),
        ("ALERT!  LABEL=root does not exist.  Dropping to a shell!\n(initramfs) ", Cause::Disk, false),
        ("[    4.000000] I/O error, dev vda, sector 8\n", Cause::Disk, false),
        ("cloud-init[9]: Cloud-init v. 24.4 running 'init'\n", Cause::None, false),
        (finished, Cause::None, true),
        (&format!("{EMERGENCY}w login: "), Cause::None, true),
        (&format!("{finished}{kernel}"), Cause::None, false),
    ] {
        let it = read(&format!("{kernel}{end}"));
        assert_eq!((it.stage, it.cause, it.at_login, it.ignited), (Stage::OtherOs, cause, at_login, false), "{end}");
        assert_eq!(serde_json::json!(it).get("atLogin").is_some(), at_login);
    }
}
