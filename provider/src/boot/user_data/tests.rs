use std::io::Write as _;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const MCS: &str = "https://mcs.invalid:22623/config/worker";
const SECRET: &str = "hunter2";

fn read(text: &str) -> UserData {
    let data = UserData::read(text, "2026-01-01T00:00:00Z".parse().unwrap());
    assert!(!format!("{data:?}").contains(SECRET), "{data:?}");
    data
}

#[track_caller]
fn assert_clean(text: &str) {
    assert_eq!(read(text).findings, [], "{text}");
}

#[track_caller]
fn assert_warning(text: &str, part: &str) {
    let data = read(text);
    assert!(data.problem.is_none() && data.findings.iter().any(|it| it.message.contains(part)), "{text}: {data:?}");
}

#[track_caller]
fn assert_error(text: &str, part: &str) {
    let data = read(text);
    assert!(data.is_ignition && data.problem.as_ref().is_some_and(|it| it.contains(part)), "{text}: {data:?}");
    assert_eq!(data.findings.iter().filter(|it| it.is_error).count(), 1, "{text}: {data:?}");
}

fn merging(reference: Value) -> String {
    json!({"ignition": {"version": "3.2.0", "config": {"merge": [reference]}}}).to_string()
}

fn stub(source: &str, authorities: &[String]) -> String {
    let mut stub: Value = merging(json!({"source": source})).parse().unwrap();
    let authorities: Vec<_> = authorities.iter().map(|source| json!({"source": source})).collect();
    stub["ignition"]["security"] = json!({"tls": {"certificateAuthorities": authorities}});
    stub.to_string()
}

/// A config with further members at its top level.
fn with(members: &str) -> String {
    format!(r#"{{"ignition":{{"version":"3.2.0"}},{members}}}"#)
}

fn inline(bytes: impl AsRef<[u8]>) -> String {
    format!("data:text/plain;charset=utf-8;base64,{}", STANDARD.encode(bytes))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn ca(from: i32, until: i32) -> String {
    let mut ca = rcgen::CertificateParams::default();
    (ca.not_before, ca.not_after) = (rcgen::date_time_ymd(from, 1, 1), rcgen::date_time_ymd(until, 1, 1));
    ca.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
}

#[test]
fn the_fingerprint_is_the_start_of_the_hmac() {
    // RFC 4231, case 2.
    assert_eq!(UserData::fingerprint(&"what do ya want for nothing?".into(), &"Jefe".into()), "5bdcc146bf60754e");
    assert_eq!(UserData::fingerprint(&"".into(), &"".into()), "b61367");
}

#[test]
fn the_size_limit_is_exact() {
    assert_eq!(read(&"x".repeat(MAX_BYTES)).problem, None);
    assert!(read(&"x".repeat(MAX_BYTES + 1)).problem.is_some());
}

#[test]
fn the_source_and_the_proxy_are_shown_without_their_credentials() {
    let mut stub: Value = stub("https://me:hunter2@mcs.invalid:22623/config/worker?hunter2", &[]).parse().unwrap();
    stub["ignition"]["proxy"] = json!({"httpsProxy": "http://me:hunter2@proxy.invalid:3128"});
    let data = read(&stub.to_string());
    assert_eq!((data.source.as_deref(), data.proxy.as_deref()), (Some(MCS), Some("http://proxy.invalid:3128")));
    assert_eq!(data.findings, []);
}

#[test]
fn data_for_other_systems_is_left_alone_even_if_it_carries_a_config() {
    let config = stub(MCS, &[]);
    for text in [
        "#cloud-config\nvariant: fcos\nignition:\n",
        "{runcmd: [echo ignition]}",
        "version: v1alpha1\nmachine:\n  type: worker\n",
        &format!("#!/bin/sh\n{{ echo '{config}'; }} >a.ign"),
        &format!("cat >a.ign <<EOF\n{config}\nEOF"),
        &format!("Content-Type: multipart/mixed; boundary=b\n\n--b\n\n{config}\n--b--"),
        &STANDARD.encode("#cloud-config\n"),
    ] {
        let data = read(text);
        assert_eq!((data.is_ignition, data.source, data.findings), (false, None, vec![]), "{text}");
    }
    assert_warning(r#"{"role": "ignition"}"#, "without an ignition section");
}

#[test]
fn a_config_in_a_form_that_ignition_does_not_read_is_refused() {
    let config = stub(MCS, &[]);
    assert_error("# workers\nvariant: 'openshift' # 4\r\nversion: 4.16.0\n", "Butane");
    assert_error("ignition:\n  version: 3.2.0\n", "in YAML");
    assert_error("kind: MachineConfig\n", "MachineConfig");
    assert_error(&STANDARD.encode(&config), "base64");
    assert_error(&STANDARD.encode(STANDARD.encode(&config) + "\n"), "base64");
    assert_error(&STANDARD.encode(gzip(&config)), "base64");
    assert_error(&format!("\u{feff}{config}"), "byte-order mark");
    assert_error(&json!(config).to_string(), "inside quotes");
    for broken in [config.replace('"', "'"), config.replace('"', "”"), format!("# w\n{config}"), config.repeat(2)] {
        assert_error(&broken, "not valid JSON");
    }
}

#[test]
fn only_a_version_that_no_image_takes_is_refused() {
    let of = |version| stub(MCS, &[]).replace("3.2.0", version);
    ["3.0.0", "3.6.0"].map(of).iter().for_each(|text| assert_clean(text));
    ["3.7.0", "3.5.0-experimental"].map(of).iter().for_each(|text| assert_warning(text, "not checked"));
    ["4.16.0", "3.2.1", "3.1.0-experimental"].map(of).iter().for_each(|text| assert_error(text, "no Ignition spec"));
    ["3.2", "v3.2.0", "3.2.0 ", SECRET].map(of).iter().for_each(|text| assert_error(text, "three numbers"));
    assert_error(&of(""), "no text in ignition.version");
    assert_error(&of("2.2.0").replace("merge", "append"), "spec 2.2.0");
}

#[test]
fn json_is_read_as_go_reads_it() {
    let capitals = stub(MCS, &[]).replace("ignition", "Ignition").replace("source", "SOURCE");
    assert_clean(&capitals);
    assert_eq!(read(&capitals).source.as_deref(), Some(MCS));
    assert_clean(&with(r#""storage":null,"passwd":{"users":[{"name":"core","gecos":"\ud800"}]}"#));

    let twice = with(&format!(r#""ignition":{{"config":{{"merge":[{{"source":"{MCS}"}}]}}}}"#));
    assert_warning(&twice, "given twice");
    assert_eq!(read(&twice).source.as_deref(), Some(MCS));

    assert_warning(&with(&format!(r#""hunter2":[1e999,{}{}]"#, "[".repeat(500), "]".repeat(500))), "unknown key");
    assert_warning(&stub(MCS, &[]).replace("merge", "mergee"), "did you mean merge?");
    assert_warning(&with(r#""kernelArguments":7"#), "before spec 3.3.0");
    assert_error(&with(r#""storage":{"files":[{"path":"/a","mode":"0644"}]}"#), "files[0].mode, which must be a whole");
    assert_error(&with(r#""passwd":{"users":"hunter2"}"#), "must be a list");
}

#[test]
fn append_is_refused_unless_a_config_is_fetched_anyway() {
    assert_error(&stub(MCS, &[]).replace("merge", "append"), "needs merge");
    let both = json!({"merge": [{"source": MCS}], "append": [{"source": MCS}]});
    assert_warning(&json!({"ignition": {"version": "3.2.0", "config": both}}).to_string(), "needs merge");
}

#[test]
fn replace_wins_over_merge_unless_it_has_no_source() {
    let of = |replace| {
        let config = json!({"merge": [{"source": "https://other.invalid/"}], "replace": replace});
        json!({"ignition": {"version": "3.2.0", "config": config}}).to_string()
    };
    assert_eq!(read(&of(json!({"source": MCS}))).source.as_deref(), Some(MCS));
    assert_clean(&of(json!({"source": null, "verification": {}})));
    assert_error(&of(json!({"source": ""})), "has no source");
}

#[test]
fn a_source_is_judged_by_ignitions_rules_for_urls() {
    for source in ["HTTPS://a.invalid", "https://[fd00::1]:22623/a", "http://[fe80::1%25e]/a", "s3://b/k", "gs://b/k"] {
        assert_clean(&stub(source, &[]));
    }
    for (source, fault) in [
        ("me:hunter2@mcs.invalid/config", "scheme"),
        (" https://mcs.invalid", "scheme"),
        ("arn:aws:s3:::b/k", "needs spec 3.4.0"),
        ("https://mcs.invalid/a\n", "line break"),
        ("https://api-int.${DOMAIN}/a", "not a valid URL"),
        ("https://mcs.invalid:port/a", "not a valid URL"),
        ("https:/mcs.invalid/a", "usable host"),
        ("https://api-int.<domain>/a", "usable host"),
        ("data:;base64,e30", "padded base64"),
        ("data:;base64,e30%3D", "padded base64"),
        ("data:base64,e30=", "media type"),
        ("data:text/plain; charset=utf-8,a", "media type"),
        ("data:,{}", "percent-encoded"),
        ("data:,100%", "two hex digits"),
        ("data:text/plain", "comma"),
        ("data:,", "is empty"),
    ] {
        assert_error(&stub(source, &[]), fault);
    }
    assert_eq!(data_url::decode(r#"data:text/plain;a="b,;c",1+%32"#), Ok(b"1+2".into()));
}

#[test]
fn a_config_inside_a_config_is_unpacked_verified_and_followed() {
    let inner = stub(MCS, &[]);
    let packed = |text: &str, hashed: &str| {
        let hash = format!("sha256-{}", hex_digest(&aws_lc_rs::digest::SHA256, hashed.as_bytes()));
        merging(json!({"source": inline(gzip(text)), "compression": "gzip", "verification": {"hash": hash}}))
    };
    assert_clean(&packed(&inner, &inner));
    assert_eq!(read(&packed(&inner, &inner)).source.as_deref(), Some(MCS));
    assert_error(&packed(&inner, "other"), "does not match");
    assert_error(
        &packed("{}", "{}"),
        "holds a config at ignition.config.merge[0] that has no text in ignition.version",
    );
    assert_error(&stub(&inline(gzip(&inner)), &[]), "is gzipped");
    assert_error(&merging(json!({"source": inline(&inner), "compression": "gzip"})), "not valid gzip");
    assert_eq!(read(&stub(&inline(with(r#""passwd":{}"#)), &[])).source, None);

    assert_warning(&packed(&" ".repeat(2 << 20), ""), "too large");
    assert_warning(&(0..10).fold(inner, |text, _| stub(&inline(text), &[])), "too deeply nested");
}

#[test]
fn values_that_ignition_refuses_are_named_by_their_place() {
    for (members, fault) in [
        (r#""storage":{"files":[{"path":"hunter2"}]}"#, "storage.files[0], which needs an absolute path"),
        (r#""storage":{"directories":[{"path":"/a/"}]}"#, "final slash"),
        (r#""storage":{"files":[{"path":"/a","mode":4096}]}"#, "mode"),
        (r#""storage":{"files":[{"path":"/a","overwrite":true}]}"#, "overwrite"),
        (r#""storage":{"files":[{"path":"/a","user":{"id":0,"name":"root"}}]}"#, "both id and name"),
        (r#""storage":{"files":[{"path":"/a"}],"links":[{"path":"/a","target":"b"}]}"#, "links[0], which repeats"),
        (r#""storage":{"files":[{"path":"/a","contents":{"source":"hunter2"}}]}"#, "contents.source"),
        (r#""systemd":{"units":[{"name":"a"}]}"#, "unit type"),
        (r#""systemd":{"units":[{"name":"a.timer","dropins":[{"name":"b"}]}]}"#, ".conf"),
        (r#""passwd":{"users":[{"name":"a","sshAuthorizedKeys":["hunter2","hunter2"]}]}"#, "Keys[1], which repeats"),
        (r#""ignition":{"proxy":{"httpProxy":"me:hunter2@proxy.invalid"}}"#, "must be an http://"),
    ] {
        assert_error(&with(members), fault);
    }
    assert_error(&merging(json!({"source": MCS, "compression": "xz"})), "gzip or empty");
    assert_error(&merging(json!({"source": MCS, "verification": {"hash": "sha512-00"}})), "whole sum");
    assert_error(&merging(json!({"source": MCS, "httpHeaders": [{"value": SECRET}]})), "empty name");
    assert_error(&merging(json!({"source": MCS, "httpHeaders": [{"name": "A"}]})), "without a value");
}

#[test]
fn a_bundle_is_read_as_ignition_reads_it() {
    let (good, of) = (ca(2020, 2030), |bundle: &str| stub(MCS, &[inline(bundle)]));
    let damaged = good.replacen("\nM", "\n!", 1);
    for before in ["", "\n", "# root\n", &format!("{good}\n"), &damaged] {
        assert_clean(&of(&format!("{before}{good}")));
    }
    assert_clean(&of(good.trim_end()));
    assert_clean(&of(&good.replace('\n', " \r\n")));
    assert_warning(&of(""), "is empty");
    assert_error(&of(&format!("{good}\n")), "empty line");
    assert_error(&of(&format!("{good} ")), "empty line");
    assert_error(&of(&format!("{good}{damaged}")), "text after");
    assert_error(&of(&good.replace('\n', " ")), "not PEM");
    assert_error(&of(&(good.clone() + &rcgen::KeyPair::generate().unwrap().serialize_pem())), "not a certificate");
    assert_error(&stub(MCS, &[inline(&good), inline(&good)]), "repeats the source");
}

#[test]
fn expired_cas_block_only_where_nothing_else_can_vouch_for_the_source() {
    let (older, old) = (inline(ca(2010, 2020)), inline(ca(2010, 2025)));
    let expired = [older, old.clone()];
    for text in [stub(MCS, &expired), stub(&inline(stub(MCS, &[])), &expired)] {
        let data = read(&text);
        assert!(data.problem.unwrap().contains("expired at 2025-01-01") && !data.findings[0].is_error);
    }
    assert_warning(&stub("https://bucket.invalid/config/worker", &expired), "expired at 2025-01-01");
    assert_warning(&stub(MCS, &[old.clone(), inline(ca(2027, 2030))]), "not valid until 2027-01-01");
    assert_clean(&stub("http://mcs.invalid:22623/config/worker", &expired));
    assert_clean(&stub(MCS, &[old.clone(), "https://ca.invalid".into()]));
    assert_clean(&stub(MCS, &[inline(ca(2010, 2020) + &ca(2020, 2030))]));
    assert_clean(&stub(&inline(stub(MCS, &[inline(ca(2020, 2030))])), &[old]));
}

proptest! {
    #[test]
    fn a_config_that_was_cut_short_is_refused_without_being_quoted(cut in 1..80_usize) {
        let whole = stub("https://mcs.invalid/?hunter2", &[]);
        assert_error(&whole[..whole.len() - cut], "not valid JSON");
    }

    #[test]
    fn any_source_or_bundle_gets_a_verdict(
        source in "(data:|https://|İ:)?[a-c;,=%\"\\\\/:@é\\[\\]]{0,12}",
        bundle in "(-----BEGIN A-----|-----END A-----|\n|QQ==|a:|é){0,8}",
    ) {
        prop_assert!(read(&stub(&source, &[])).is_ignition);
        prop_assert!(!read(&stub(MCS, &[inline(bundle)])).findings.is_empty());
    }
}
