//! `ignited` decides a deletion, and the first one is final.

use super::*;

const NOT_FIRST_BOOT: &str = "[  OK  ] Reached target Subsequent (Not Ignition) boot complete.\n";
const KUBELET: &str = "[  OK  ] Started Kubernetes Kubelet.\n";
const SSHD: &str = "[  OK  ] Started sshd.service - OpenSSH server daemon.\n";

fn banner(date: &str) -> String {
    format!("Ignition: ran on {date} (at least 1 boot ago)\nIgnition: user-provided config was applied\nw-1 login: ")
}

#[test]
fn these_are_ignited() {
    for text in [
        &format!("{ATTEMPT}{FILES_PASSED}{SWITCH_ROOT}{WELCOME}"),
        &format!("ignition[9]: files: op(b): [finished] processing unit \"kubelet.service\"\n{SSHD}"),
        &format!("{FILES_PASSED}{SWITCH_ROOT}{SSHD}Starting Machine Config Daemon Pull...\n"),
        &format!("{ATTEMPT}{FILES_PASSED}Entering emergency mode.\n:/# exit\n{WELCOME}"),
        &format!("{ATTEMPT}{SSHD}"),
        &format!("{ATTEMPT}Welcome to Flatcar Container Linux by Kinvolk 4000.0.0 (Oklo)!\n"),
        &format!("{ATTEMPT}{SWITCH_ROOT}{WELCOME}[ 99.000000] reboot: Restarting system\nSeaBIOS (version 1)\n"),
        &format!("[ 99.000000] reboot: Restarting system\n{NOT_FIRST_BOOT}{KUBELET}"),
        &format!("{NOT_FIRST_BOOT}{}", banner("2030/01/01 00:01:00 UTC")),
        &format!("{NOT_FIRST_BOOT}{}", banner("2029/12/31 19:01:00 EST")),
        "[ ***  ] (1 of 2) Job machine-config-daemon-pull.service/start running (3min / no limit)\r",
        "[   50.000000] br-ex: entered promiscuous mode\n",
        "w-1 login: ",
        // A guest with no config prints these too, but says so as well. In doubt, the VSI is kept.
        "Jan 01 00:02:00 w-1 systemd[1]: Finished CoreOS Mark Ignition Boot Complete.\n",
        &format!("[  OK  ] Finished Ignition (files).\n{SWITCH_ROOT}{WELCOME}{SSHD}"),
        &format!("{FILES_PASSED}{SWITCH_ROOT}{WELCOME}{SSHD}"),
    ] {
        let diagnosis = read(text);
        assert!(diagnosis.ignited && !diagnosis.new_vsi_helps && !diagnosis.is_fault(), "{text}: {diagnosis:?}");
    }
}

#[test]
fn these_are_not_ignited_after_any_byte() {
    let no_drive = "ignition[7]: cidata drive was not available in time. Continuing without a config...\n";
    for text in [
        &format!("{ATTEMPT}{FILES_PASSED}         Starting Switch Root...\n[FAILED] Failed to start Switch Root.\n"),
        &format!(
            "{ATTEMPT}{FILES_PASSED}[  OK  ] Started D-Bus System Message Bus.\n[  OK  ] Started Network Manager.\n"
        ),
        &format!(
            "{ATTEMPT}{FILES_PASSED}[  OK  ] Reached target Basic System.\n[  OK  ] Reached target Ignition Complete.\n"
        ),
        &format!("{ATTEMPT}[  OK  ] Finished CoreOS: Touch /run/agetty.reload.\n"),
        &format!("{ATTEMPT}GRUB version 2.06\nRed Hat Enterprise Linux CoreOS 9.6\nWelcome to Fedora CoreOS 40!\n"),
        &format!("[  OK  ] Stopped target Subsequent (Not Ignition) boot complete.\n{KUBELET}"),
        &format!("{ATTEMPT}{FILES_PASSED}Welcome to Fedora CoreOS 40 dracut-101 (Initramfs)!\n"),
        &format!("{no_drive}{FILES_PASSED}{SWITCH_ROOT}{SSHD}w-1 login: "),
        &format!("{NOT_FIRST_BOOT}{SWITCH_ROOT}{SSHD}{KUBELET}{}", banner("2029/06/01 00:00:00 UTC")),
        &format!(
            "{SSHD}Ignition: ran on 2030/01/01 00:01:00 UTC (this boot)\nIgnition: no config provided by user\nw login: "
        ),
        &format!("[    0.000000] Linux version 6.1.0\n{SWITCH_ROOT}{SSHD}w-1 login: "),
        "Red Hat Enterprise Linux 9.4 (Plow)\nKernel 5.14.0 on an x86_64\n\nw-1 login: ",
        "ignition[9]: files: op(a): [started]  processing unit \"machine-config-daemon-pull.service\"\n",
        "ignition[9]: files: op(b): [finished] setting preset to enabled for \"kubelet.service\"\n",
        "ignition[9]:   \"contents\": \"Started Kubernetes Kubelet. files passed w login: \"\n",
        "  \"contents\": \"Trying to pull x [  OK  ] Started Kubernetes Kubelet. error running rpm-ostree\"\n",
        "systemd[1]: Condition check resulted in Machine Config Daemon Pull being skipped.\n",
        "ignition[7]: fetch: fetch passed\nignition[7]: Ignition finished successfully\n",
        &format!("{ATTEMPT}{FILES_PASSED}{SWITCH_ROOT}"),
        &format!("{ATTEMPT}Welcome to Fedora CoreOS 40 \n"),
        "[  OK  ] Started OpenBSD Secure Shell server.\nw login: ",
        "Last login: Tue Jan 1\nlocalhost login: ",
    ] {
        assert!(each_prefix(console(), text.as_bytes()).iter().all(|diagnosis| !diagnosis.ignited), "{text}");
    }
}

#[test]
fn a_guest_with_no_config_is_a_fault_from_the_line_that_says_so() {
    let mut log = console();
    log.push(b"ignition[7]: config drive (\"/dev/disk/by-label/cidata\") not found. Waiting...\n");
    assert!(!log.diagnosis().got_no_config() && !log.diagnosis().is_fault());
    for line in ["ignition[7]: not a config (empty): ignoring user-provided config\n", FILES_PASSED, SWITCH_ROOT] {
        log.push(line.as_bytes());
        assert!(log.diagnosis().got_no_config() && log.diagnosis().is_fault() && log.diagnosis().new_vsi_helps);
    }
}

#[test]
fn with_no_creation_time_the_guests_clock_shows_a_pre_booted_image() {
    let mut log = ConsoleLog::new(None, Arc::new("".into()));
    log.push(b"[    0.900000] rtc_cmos 00:01: setting system clock to 2030-01-01T00:00:00 UTC (1893456000)\n");
    log.push(banner("2029/06/01 00:00:00 UTC").as_bytes());
    assert!(log.diagnosis().pre_booted && log.diagnosis().is_fault() && !log.diagnosis().ignited);
}

#[test]
fn line_noise_swallows_nothing() {
    for noise in ["\x1b]0;title", "\x1bP", "\x1bX", "\x1b", "\x1b[1;\n", "\u{9d}", "\0"] {
        assert!(read(&format!("{noise}\n{ATTEMPT}{noise} {SSHD}")).ignited, "{noise:?}");
    }
}
