//! What `vsictl validate` says of user data.

use std::{env, fs};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use secrecy::ExposeSecret as _;
use serde_json::json;

use crate::support::*;

#[test]
fn user_data_that_cannot_boot_fails_validation_but_does_not_stop_a_load() {
    for (user_data, cause) in [
        (STUB.replace("3.4.0", "2.2.0"), "Ignition spec 2.2.0"),
        ("x".repeat(65_537), "at most 65536"),
        (STUB.replace("merge", "append"), "needs merge"),
        (STUB.replace("]}}}", "]}}"), "not valid JSON"),
    ] {
        let text = format!("{SET}{}", user_data_secret(&user_data));
        validate(&text).has_errors(1).says(&["f.yaml:31: error: Secret web-boot: stringData.userData", cause]);
        assert_eq!(load(&text).sets.len(), 1);
    }
}

#[test]
fn an_expired_ca_is_a_warning_that_says_whether_it_stops_a_create() {
    let mut ca = rcgen::CertificateParams::default();
    ca.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let pem = ca.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
    let mut expired: serde_json::Value = serde_json::from_str(STUB).unwrap();
    let authority = json!({"source": format!("data:text/plain;base64,{}", STANDARD.encode(pem))});
    expired["ignition"]["security"] = json!({"tls": {"certificateAuthorities": [authority]}});

    for (host, outcome) in [("a.invalid/", "image's own CAs"), ("a.invalid:22623/config/", "no VSI is created")] {
        let secret = user_data_secret(&expired.to_string().replace("mcs.invalid/", host));
        validate(format!("{SET}{secret}")).exits(0).says(&["warning: Secret web-boot", "expired at 2020", outcome]);
    }
}

#[test]
fn a_byte_order_mark_inside_base64_is_refused_for_ignition_and_dropped_for_others() {
    let files = |bytes: &[u8]| {
        format!("{SET}{}", secret("web-boot", &format!("data: {{userData: {}}}", STANDARD.encode(bytes))))
    };
    let marked = format!("\u{feff}{STUB}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.as_bytes(), &utf16] {
        validate(files(bytes)).has_errors(1).says(&["data.userData", "byte-order mark"]);
    }
    let script = load(&files("\u{feff}#!/bin/sh\n".as_bytes()));
    assert_eq!(script.secret(NAMESPACE, "web-boot", "userData").unwrap().expose_secret(), "#!/bin/sh\n");
}

/// `USER_DATA_SAMPLES` may name a folder of further manifests, each of which starts with its `# expect:` line.
#[test]
fn each_sample_gets_the_verdict_that_it_names() {
    let own =
        |verdict, user_data: &str| format!("# expect: {verdict}\n{SET}{}{}", key_secret(), user_data_secret(user_data));
    let mut samples = vec![
        own("ok", STUB),
        own("warning", &STUB.replace("merge", "mergee")),
        own("error", &STUB.replace("3.4.0", "4.16.0")),
    ];
    if let Some(folder) = env::var_os("USER_DATA_SAMPLES").filter(|folder| !folder.is_empty()) {
        let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty(), "USER_DATA_SAMPLES names an empty folder");
        samples.extend(files.iter().map(|file| fs::read_to_string(file).unwrap()));
    }
    for sample in samples {
        let heading = sample.lines().next().unwrap();
        let expected = heading.strip_prefix("# expect: ").expect("a verdict").split(':').next().unwrap();
        let run = Desk::new().with("f.yaml", &sample).run("validate --offline -o json -f f.yaml");
        let report = run.json();
        let found = report["diagnostics"].as_array().unwrap();
        let worst =
            ["error", "warning"].into_iter().find(|severity| found.iter().any(|it| it["severity"] == *severity));
        assert_eq!(worst.unwrap_or("ok"), expected, "{heading}\n{report:#}");
        assert!(found.iter().all(|it| it["field"].as_str().unwrap().ends_with(".userData")), "{heading}\n{report:#}");
        run.exits(i32::from(expected == "error"));
    }
}
