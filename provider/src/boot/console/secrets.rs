//! Hides secrets in a console's text, and spares the names that explain a stuck boot.

use serde_json::Value;
use url::Url;

use crate::Time;
use crate::boot::UserData;
use crate::redact::{REDACTED, hide};

/// What follows one of these is a secret.
const SECRET_LABELS: [&str; 8] =
    ["bearer", "authorization", "token", "password", "passwordhash", "secret", "apikey", "api_key"];
/// How a password's hash begins.
const CRYPT_PREFIXES: [&str; 5] = ["$1$", "$2b$", "$5$", "$6$", "$y$"];
/// Private-use characters, each of which stands in for a spared name while the rest is redacted.
const STAND_INS: std::ops::RangeInclusive<char> = '\u{f0000}'..='\u{ffffd}';

/// `text` without anything that looks like a secret, and without the user data.
pub(super) fn redact(text: &str, user_data: &str) -> String {
    hide_around_names(text, user_data, |text| text.split('\n').map(redact_line).collect::<Vec<_>>().join("\n"))
}

/// `text` without any part of the user data, except the Ignition source, the proxy's host and image references.
pub(crate) fn hide_user_data(text: &str, user_data: &str) -> String {
    hide_around_names(text, user_data, str::to_owned)
}

/// Whether Ignition will fetch through a proxy.
pub(super) fn names_proxy(user_data: &str) -> bool {
    proxies(&serde_json::from_str(user_data).unwrap_or_default()).next().is_some()
}

fn proxies(config: &Value) -> impl Iterator<Item = Url> {
    ["httpProxy", "httpsProxy"].into_iter().filter_map(|key| config["ignition"]["proxy"][key].as_str()?.parse().ok())
}

fn hide_around_names(text: &str, user_data: &str, first: impl Fn(&str) -> String) -> String {
    let config: Value = serde_json::from_str(user_data).unwrap_or_default();
    let source = UserData::read(user_data, Time::MIN_UTC).source.unwrap_or_default();
    let urls: Vec<Url> = source.parse().into_iter().chain(proxies(&config)).collect();
    // The scheme stays in the text, where it shows that credentials may come before and a query after.
    let places = source.split_once("://").map(|(_, place)| place).into_iter();
    let places: Vec<&str> = places.chain(urls.iter().filter_map(Url::host_str)).collect();

    // Were these left in, any other host of the same domain would count as a quotation.
    let direct = config["ignition"]["proxy"]["noProxy"].as_array().into_iter().flatten().map(Value::to_string);
    let public = places.iter().flat_map(|place| [format!("//{place}"), format!("@{place}")]).chain(direct);
    let mut secrets = vec![user_data];
    for name in public {
        secrets = secrets.into_iter().flat_map(|piece| piece.split(&name)).collect();
    }
    let short = short_secrets(&config);
    secrets.extend(short.iter().map(String::as_str));

    let mut text = text.replace(|c| STAND_INS.contains(&c), "?");
    let mut names: Vec<String> = image_references(&text).map(String::from).collect();
    names.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    names.dedup();
    // A bare word, such as a proxy called `proxy`, may be part of a password.
    names.extend(places.into_iter().filter(|place| place.contains(['.', ':', '/'])).map(String::from));
    for (name, stand_in) in names.iter().zip(STAND_INS) {
        text = text.replace(name, &stand_in.to_string());
    }
    let hidden = hide(&first(&text), &secrets);
    names.iter().zip(STAND_INS).fold(hidden, |text, (name, stand_in)| text.replace(stand_in, name))
}

/// Passwords and header values, which may be too short to count as a quotation of the whole.
fn short_secrets(config: &Value) -> Vec<String> {
    match config {
        Value::Array(items) => items.iter().flat_map(short_secrets).collect(),
        Value::Object(fields) => {
            let header = fields.get("value").and_then(Value::as_str).and_then(|value| value.rsplit(' ').next());
            fields.values().flat_map(short_secrets).chain(header.map(String::from)).collect()
        }
        Value::String(text) if text.starts_with("http") => {
            let password = Url::parse(text).ok().and_then(|url| url.password().map(String::from));
            let decoded = |password: &str| percent_encoding::percent_decode_str(password).decode_utf8_lossy().into();
            password.into_iter().flat_map(|password| [decoded(&password), password]).collect()
        }
        _ => Vec::new(),
    }
}

/// Each `registry/path:tag` and `registry/path@sha256:digest`.
fn image_references(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"./:@_-".contains(c)).filter_map(|word| {
        let word = word.trim_end_matches(['.', ':']);
        let word =
            ["docker://", "registry:"].iter().find_map(|transport| word.split_once(transport)).map_or(word, |it| it.1);
        let (name, digest) = word.split_once("@sha256:").map_or((word, None), |(name, digest)| (name, Some(digest)));
        let (registry, path) = name.split_once('/')?;
        let (path, tag) = path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        let (host, port) = registry.split_once(':').unwrap_or((registry, ""));
        let is_name = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_uppercase() || ":@".contains(c));
        let is_reference = (host.contains('.') || host == "localhost" || !port.is_empty())
            && is_name(host)
            && port.bytes().all(|byte| byte.is_ascii_digit())
            && path.split('/').all(is_name)
            && tag.is_none_or(|tag| !tag.contains([':', '@', '/']))
            && digest.map_or(tag.is_some(), |hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        is_reference.then_some(word)
    })
}

fn redact_line(line: &str) -> String {
    // When a stage fails, Ignition prints the whole config, with the keys and pull secrets that it fetched.
    if let Some((before, _)) =
        ["\"data:", "\"contents\": \"", "\"value\": \""].iter().find_map(|mark| line.split_once(mark))
    {
        return format!("{}{REDACTED}", redact_line(before));
    }
    let mut labelled = false;
    let words = line.split(' ').map(|word| {
        let label = is_secret_label(word) || (labelled && word.eq_ignore_ascii_case("basic"));
        let hide = std::mem::replace(&mut labelled, label) && !label;
        if hide { REDACTED.into() } else { redact_word(word) }
    });
    words.collect::<Vec<String>>().join(" ")
}

fn is_secret_label(word: &str) -> bool {
    let lower = word.to_lowercase();
    let bare = lower.trim_end_matches(|c: char| !c.is_alphanumeric() && !STAND_INS.contains(&c));
    // A bare word, as in "the token expired", labels nothing.
    let introduces = bare.len() < lower.len() || bare.ends_with("bearer");
    // A pull secret's key. Unquoted, it is also part of URLs and of PAM's messages.
    introduces && (bare.ends_with("\"auth") || SECRET_LABELS.iter().any(|label| bare.ends_with(label)))
}

/// Hides a URL's credentials and query, the value in `token=…`, and any long opaque run.
fn redact_word(word: &str) -> String {
    // Compact JSON is one word, which may hold a URL as well.
    let mut keys = word.match_indices("\":").map(|(at, _)| word.split_at(at + 2));
    if let Some((label, _)) = keys.find(|(label, value)| {
        is_secret_label(label) && value.contains(char::is_alphanumeric) && !is_secret_label(value)
    }) {
        return format!("{}{REDACTED}", redact_word(label));
    }
    if let Some(at) = CRYPT_PREFIXES.iter().find_map(|prefix| word.find(prefix)) {
        return format!("{}{REDACTED}", redact_word(&word[..at]));
    }
    let mut word = word.to_owned();
    if let Some((scheme, rest)) = word.split_once("://") {
        let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, "?[redacted]"));
        word = format!("{scheme}://{}{query}", place.rsplit_once('@').map_or(place, |(_, host)| host));
    } else if let Some((label, value)) = word.match_indices(['=', ':']).find_map(|(at, _)| {
        word.split_at_checked(at + 1)
            .filter(|(label, value)| is_secret_label(label) && value.chars().any(char::is_alphanumeric))
    }) {
        // `Authorization:Bearer` only introduces the secret.
        return if is_secret_label(value) { word } else { format!("{label}{REDACTED}") };
    }
    let opaque = |c: char| c.is_ascii_alphanumeric() || "+_-=".contains(c);
    let runs: Vec<&str> = word.split(|c| !opaque(c)).filter(|run| looks_random(run)).collect();
    runs.into_iter().fold(word.clone(), |word, run| word.replace(run, REDACTED))
}

/// Host names and unit names are long too, but are short words joined by hyphens or underscores, in one letter case.
fn looks_random(run: &str) -> bool {
    let has = |test: fn(&char) -> bool| run.chars().any(|c| test(&c));
    let mixed = has(char::is_ascii_uppercase) && has(char::is_ascii_lowercase) && has(char::is_ascii_digit);
    let hex = run.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let words = run.contains('-') || (run.contains('_') && !has(char::is_ascii_digit));
    (run.len() >= 20 && mixed) || (run.len() >= 32 && (hex || !words))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_hidden_and_what_helps_is_not() {
        for (line, cleaned) in [
            ("GET https://u:p@host:22623/config?t=1", "GET https://host:22623/config?[redacted]"),
            ("Authorization: Bearer abc", "Authorization: Bearer [redacted]"),
            ("Authorization: Basic dTpw", "Authorization: Basic [redacted]"),
            ("map[Authorization:[Bearer abc]]", "map[Authorization:[Bearer [redacted]"),
            (r#"{"auths":{"r.invalid":{"auth":"YTpi"}}}"#, r#"{"auths":{"r.invalid":{"auth":[redacted]"#),
            (r#"{"https://r.invalid":{"auth":"YTpi"}}"#, r#"{"https://r.invalid":{"auth":[redacted]"#),
            (r#"{\"auth\":\"YTpi\"}"#, r#"{\"auth\":[redacted]"#),
            (r#""auth": "YTpi""#, r#""auth": [redacted]"#),
            ("usermod $6$salt$sum core", "usermod [redacted] core"),
            ("ro api_key=abc quiet", "ro api_key=[redacted] quiet"),
            (r#"{"password": "abc"}"#, r#"{"password": [redacted]"#),
            (r#"ignition[1]: "source": "data:,pw%3Dabc","#, r#"ignition[1]: "source": [redacted]"#),
            ("got eyJhbGciOiJSUzI1NiIsInR5cCI6.x", "got [redacted].x"),
            ("got abcdefghijklmnopqrstuvwxyz234567", "got [redacted]"),
            ("got 0123456789abcdef0123456789abcdef", "got [redacted]"),
            ("got 01234567-89ab-cdef-0123-456789abcdef", "got [redacted]"),
            ("docker://u:p@registry.invalid/a:v1", "docker://registry.invalid/a:v1"),
        ] {
            assert_eq!(redact(line, ""), cleaned);
        }
        for line in [
            "Reached target Basic System.",
            "the token expired",
            "IPv6 on CPU0_RESERVED_FOR_KERNEL",
            "demo-x7k2p-database-worker-us-south-1-abcde login:",
            "dial tcp 10.0.0.4:22623: connect: network is unreachable",
            "NetworkManagerWaitOnline started",
        ] {
            assert_eq!(redact(line, ""), line);
        }
    }

    #[test]
    fn an_image_reference_stays_readable() {
        let hex = "0f".repeat(32);
        for line in [
            format!("Trying to pull registry.invalid/os/release@sha256:{hex}..."),
            format!("source docker://registry.invalid:5000/a/b:v1@sha256:{hex}: denied"),
            format!("rebase ostree-unverified-registry:registry.invalid/a@sha256:{hex}"),
            format!("image=\"registry.invalid/external-secret:{}\"", &hex[..40]),
        ] {
            assert_eq!(redact(&line, "#!/bin/sh\npodman run registry.invalid/a"), line);
        }
    }

    #[test]
    fn user_data_is_hidden_and_its_ignition_source_is_not() {
        let stub = r#"{"ignition":{"config":{"merge":[{"source":"https://mcs.invalid/worker?k=open-sesame-now"}]}}}"#;
        let error = r#"Get "https://mcs.invalid/worker": refused"#;
        assert_eq!(
            hide_user_data(&format!("{error}\nsent open-sesame-now"), stub),
            format!("{error}\nsent [redacted]")
        );
        assert_eq!(hide_user_data("+ join --with hunter2", "#!/bin/sh -x\njoin --with hunter2"), "+[redacted]");
    }

    #[test]
    fn the_proxy_and_the_server_are_named_though_the_user_data_has_their_domain() {
        let source =
            json!({"source": "https://api.corp.invalid/w", "httpHeaders": [{"name": "K", "value": "sesame7"}]});
        let proxy = json!({"httpsProxy": "http://me:hunter%402@proxy.corp.invalid:3128", "noProxy": [".corp.invalid"]});
        let files = json!([{"contents": {"source": "https://files.corp.invalid/key"}}]);
        let stub = json!({"ignition": {"config": {"merge": [source]}, "proxy": proxy}, "storage": {"files": files}});
        let line = r#"Get "https://api.corp.invalid/w": lookup proxy.corp.invalid for api.corp.invalid"#;
        assert_eq!(
            redact(&format!("{line} as hunter@2 with sesame7"), &stub.to_string()),
            format!("{line} as [redacted] with [redacted]")
        );
    }
}
