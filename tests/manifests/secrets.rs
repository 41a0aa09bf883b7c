//! Secrets are read in every form, and never shown.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret as _, SecretString};
use serde_json::json;

use crate::support::*;

fn key_of(text: &str, environment: Option<&str>) -> Result<(String, Option<String>), String> {
    let key = load(text).api_key(NAMESPACE, Some("cloud-key"), environment.map(SecretString::from).as_ref());
    key.map(|key| (key.value.expose_secret().into(), key.notice)).map_err(|error| error.to_string())
}

/// As IBM Cloud's console downloads it.
fn key_file() -> String {
    json!({"name": "ci", "description": "Ops <ops@example.com>", "apikey": KEY}).to_string()
}

#[test]
fn a_key_is_the_same_in_every_form() {
    let encoded = STANDARD.encode(format!("{KEY}\r\n"));
    for body in [
        format!("data: {{ibmcloud_api_key: {encoded}}}"),
        format!("data:\n  ibmcloud_api_key: |\n    {}\n    {}", &encoded[..8], &encoded[8..]),
        format!("stringData:\n  ibmcloud_api_key: |\n    {KEY}"),
        format!("stringData: {{ibmcloud_api_key: {KEY}}}\ndata: {{ibmcloud_api_key: b2xk, other: /w==}}"),
        format!("stringData: {{IBMCLOUD_API_KEY: {KEY}}}"),
        format!("stringData: {{ibmcloud_api_key: '{}'}}", key_file()),
        format!("data: {{apikey.json: {}}}", STANDARD.encode(key_file())),
        format!("stringData:\n  ibm-credentials.env: |-\n    IBMCLOUD_AUTHTYPE=iam\n    IBMCLOUD_APIKEY={KEY}"),
        format!("stringData: {{ibm-credentials.env: IBMCLOUD_AUTHTYPE=vpc}}\ndata: {{ibmcloud_api_key: {encoded}}}"),
    ] {
        assert_eq!(key_of(&secret("cloud-key", &body), Some("unused")), Ok((KEY.into(), None)), "{body}");
    }
}

#[test]
fn the_environment_serves_only_for_a_secret_that_is_absent_from_the_namespace() {
    let elsewhere = key_secret().replace("name: cloud-key", "name: cloud-key, namespace: ingress");
    let lack = format!("Secret {NAMESPACE}/cloud-key is not among the files");
    assert_eq!(key_of(&elsewhere, Some("env")), Ok(("env".into(), Some(format!("using IBMCLOUD_API_KEY, as {lack}")))));
    assert_eq!(key_of(&elsewhere, None), Err(format!("{lack}, and IBMCLOUD_API_KEY is not set")));
    assert!(key_of(&secret("cloud-key", "stringData: {apikey: x}"), Some("env")).unwrap_err().contains("has no key"));
    validate(format!("{SET}{elsewhere}")).exits(0).says(&["f.yaml:24: warning", "namespace ingress does not count"]);
}

#[test]
fn the_environment_takes_a_key_file_and_names_what_is_wrong_with_one() {
    assert_eq!(key_of(SET, Some(&key_file())).unwrap().0, KEY);
    let desk = Desk::new().with("f.yaml", SET).with("apikey.json", key_file());
    Run::of(desk.vsictl("validate --offline -f f.yaml").env("IBMCLOUD_API_KEY", key_file().trim_end_matches('}')))
        .says(&["IBMCLOUD_API_KEY is not valid JSON"])
        .never_says("hunter2");
    desk.run("validate --offline -f .").has_errors(1).says(&["apikey.json:1:", "is an API key"]).never_says("hunter2");
}

#[test]
fn a_near_name_is_suggested_to_every_set_but_searched_for_only_a_few_names() {
    let fleet = |secret_of: fn(usize) -> String| {
        let set = |i| set_with("shop-web", &format!("set-{i}")).replace("web-boot", &secret_of(i)) + "---\n";
        validate((0..30).map(set).collect::<String>() + &user_data_secret(STUB))
    };
    assert_eq!(fleet(|_| "web-boots".into()).stdout.matches("did you mean web-boot?").count(), 30);
    let each_its_own = fleet(|i| format!("web-boot{i}")).stdout;
    assert_eq!(each_its_own.matches("userDataSecret.name").count(), 30);
    assert!((1..=10).contains(&each_its_own.matches("did you mean").count()), "{each_its_own}");
}

#[test]
fn user_data_is_kept_to_the_byte() {
    let script = "#!/bin/sh\necho ${HOME} <in >out\n\n";
    let manifests = load(&secret("boot", &format!("data: {{userData: {}}}", STANDARD.encode(script))));
    assert_eq!(manifests.secret(NAMESPACE, "boot", "userData").unwrap().expose_secret(), script);
}

#[test]
fn no_mistake_in_a_secret_shows_its_value() {
    for (body, cause) in [
        (format!("data: {{ibmcloud_api_key: {KEY}}}"), "is not base64"),
        (format!("stringData: {KEY}"), "must be a mapping"),
        (format!("stringData: {{ibmcloud_api_key: [{KEY}]}}"), "must be text"),
        (format!("stringData: {{ibmcloud_api_key: <{KEY}>}}"), "placeholder"),
        (format!("stringData: {{ibmcloud_api_key: \"{KEY}}}"), "not valid YAML"),
        (format!("stringData: {{ibmcloud_api_key: *{KEY}}}"), "not valid YAML"),
        (format!("stringData: {{ibmcloud_api_key:{KEY}}}"), "has no key ibmcloud_api_key"),
        (format!("stringData: {{{KEY}: a, {KEY}: b}}"), "duplicate key"),
        (format!("{KEY}: a"), "has no key ibmcloud_api_key"),
        (format!("---\n{KEY}"), "it has no kind"),
        ("stringData: {ibmcloud_api_key: ' '}".into(), "is empty"),
        (format!("stringData: {{apikey.json: '{{\"apikey\": \"{KEY}'}}"), "not valid JSON"),
        (format!("stringData: {{apikey.json: '{{\"{KEY}\": 1}}'}}"), "without the text field apikey"),
        (format!("stringData: {{ibm-credentials.env: IBMCLOUD_AUTHTYPE={KEY}}}"), "another authentication type"),
        (format!("stringData: {{ibm-credentials.env: IBMCLOUD_KEY={KEY}}}"), "IBMCLOUD_APIKEY="),
        ("stringData: {ibm-credentials.env: IBMCLOUD_APIKEY=<key>}".into(), "placeholder"),
        ("stringData: {ibmcloud_api_key: '{{ key }}'}".into(), "placeholder"),
    ] {
        validate(format!("{SET}{}", secret("cloud-key", &body))).has_errors(1).says(&[cause]).never_says("hunter2");
    }
}
