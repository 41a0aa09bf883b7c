//! Go's flag syntax: one dash or two, `-x=v` or `-x v`, and switches that never take the next word.

use ibmcloud_provider::text::{nearest, printable};

/// Splits `words` into names and values. `known` has each flag's name, and whether it is a switch.
pub(super) fn split<'a>(words: &[&'a str], known: &[(&str, bool)]) -> Result<Vec<(&'a str, &'a str)>, String> {
    let mut pairs = Vec::new();
    let mut words = words.iter().copied().peekable();
    while let Some(word) = words.next() {
        if word == "--" && words.peek().is_none() {
            break;
        }
        let flag = word.strip_prefix("--").or_else(|| word.strip_prefix('-'));
        // Go ignores a stray word and every flag after it, so that `--leader-elect true --namespace=x` manages all
        // namespaces. That is too dangerous to imitate.
        let flag = flag.filter(|flag| !flag.is_empty() && !flag.starts_with(['-', '='])).ok_or_else(|| {
            format!("unexpected argument {:?}; a switch takes its value as --name=false", printable(word, 80))
        })?;
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let Some((_, is_switch)) = known.iter().find(|(known, _)| *known == name) else {
            let hint = nearest(name, known.iter().map(|(name, _)| *name));
            let hint = hint.map(|near| format!("; did you mean --{near}?")).unwrap_or_default();
            return Err(format!("flag provided but not defined: --{}{hint}", printable(name, 80)));
        };
        let value = value.or_else(|| if *is_switch { Some("true") } else { words.next() });
        pairs.push((name, value.ok_or_else(|| format!("--{name} needs a value"))?));
    }
    Ok(pairs)
}

/// Go's `strconv.ParseBool`.
pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("must be true or false".into()),
    }
}
