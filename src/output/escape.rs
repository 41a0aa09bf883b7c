//! Escapes what a terminal would act on or hide, so that JSON and YAML still read back the same.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use ibmcloud_provider::text::is_invisible;
use serde::Serialize;
use serde_json::Value;

/// JSON and YAML escape the ASCII controls themselves, and those that remain are our own line breaks and colours.
fn needs_escape(c: char) -> bool {
    c >= '\u{7f}' && is_invisible(c)
}

/// `text` with JSON's escapes. In JSON such a character can only be inside a string, where the escape means the same.
pub(super) fn line(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(escaped, "\\u{unit:04x}"));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// `value` as YAML, with YAML's escapes.
pub(super) fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let plain = serde_saphyr::to_string(value)?;
    let raw: BTreeSet<char> = plain.chars().filter(|c| needs_escape(*c)).collect();
    if raw.is_empty() {
        return Ok(plain);
    }
    // An escape counts only within double quotes. The serializer cannot be told to use them for a key, but does so for
    // any text with a NUL, which it writes as `\0`.
    let mark = |text: &str| raw.iter().fold(text.to_owned(), |text, c| text.replace(*c, &format!("\0{c}")));
    let quoted = serde_saphyr::to_string(&map_texts(serde_json::to_value(value)?, &mark))?;
    Ok(raw.iter().fold(quoted, |yaml, c| yaml.replace(&format!("\\0{c}"), &yaml_escape(*c))))
}

fn yaml_escape(c: char) -> String {
    match u32::from(c) {
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

fn map_texts(value: Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| map_texts(item, change)).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, item)| (change(&key), map_texts(item, change))).collect()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const TEXT: &str = "[a0é :#'\"\\\\\n\t\0\u{1b}\u{7f}\u{85}\u{9b}\u{200b}\u{2028}\u{202e}\u{feff}\u{e0041}]{0,6}";

    fn is_safe(text: &str) -> bool {
        !text.contains(|c| is_invisible(c) && c != '\n' && c != '\t')
    }

    proptest! {
        #[test]
        fn keys_and_values_read_back_the_same_and_nothing_invisible_is_printed(key in TEXT, text in TEXT) {
            let value = json!({key: [text, text.repeat(40), format!("a\n{text}\nb")]});
            let (json, yaml) = (line(&format!("{value:#}")), line(&yaml(&value).unwrap()));
            prop_assert!(is_safe(&json) && is_safe(&yaml), "{json:?} {yaml:?}");
            prop_assert_eq!(&serde_json::from_str::<Value>(&json).unwrap(), &value);
            prop_assert_eq!(&serde_saphyr::from_str::<Value>(&yaml).unwrap(), &value, "{}", yaml);
        }
    }
}
