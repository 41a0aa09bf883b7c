//! Label selectors, in the syntax of `kubectl -l`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::FromStr;

const MOST_BYTES: usize = 63;
const MOST_PREFIX_BYTES: usize = 253;
/// The longer of two that begin alike comes first.
const SYMBOLS: [&str; 9] = ["==", "!=", "=", "!", "(", ")", ",", "<", ">"];
const NAME_RULE: &str = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

/// Requirements that must all hold. With none, it selects everything.
#[derive(Debug, Clone)]
pub(crate) struct Selector(Vec<(String, Test)>);

#[derive(Debug, Clone)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    /// An absent label passes.
    NotIn(Vec<String>),
    Below(i64),
    Above(i64),
}

impl Selector {
    pub(crate) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value?.parse::<i64>().ok();
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Below(limit) => number().is_some_and(|number| number < *limit),
                Test::Above(limit) => number().is_some_and(|number| number > *limit),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut parser, mut requirements) = (Parser(tokens(text).peekable()), Vec::new());
        while parser.0.peek().is_some() {
            if !requirements.is_empty() && !parser.take(",") {
                return Err(parser.expected("a comma or the end"));
            }
            requirements.push(parser.requirement()?);
        }
        Ok(Self(requirements))
    }
}

/// The symbols, and the words between them and white space.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let symbol = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)).map(|symbol| symbol.len());
        let ends_word = |c: char| c.is_ascii_whitespace() || SYMBOLS.iter().any(|symbol| symbol.starts_with(c));
        let (token, rest) = text.split_at(symbol.or_else(|| text.find(ends_word)).unwrap_or(text.len()));
        text = rest;
        Some(token).filter(|token| !token.is_empty())
    })
}

struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<I> {
    fn requirement(&mut self) -> Result<(String, Test), String> {
        let is_negated = self.take("!");
        let key = self.word().ok_or_else(|| self.expected("a label's key"))?;
        if !is_label_key(key) {
            return Err(format!("{key:?} is not a label's key: {NAME_RULE}, perhaps after a DNS name and a '/'"));
        }
        let test = if is_negated {
            Test::Absent
        } else if self.0.peek().is_none_or(|next| *next == ",") {
            Test::Present
        } else if self.take("=") || self.take("==") {
            Test::In(vec![self.value()?])
        } else if self.take("!=") {
            Test::NotIn(vec![self.value()?])
        } else if self.take("in") {
            Test::In(self.values()?)
        } else if self.take("notin") {
            Test::NotIn(self.values()?)
        } else if self.take("<") {
            Test::Below(self.number()?)
        } else if self.take(">") {
            Test::Above(self.number()?)
        } else {
            return Err(self.expected(&format!("=, ==, !=, in, notin, < or > after {key:?}")));
        };
        Ok((key.into(), test))
    }

    fn values(&mut self) -> Result<Vec<String>, String> {
        if !self.take("(") {
            return Err(self.expected("values in parentheses, such as (a,b)"));
        }
        let mut values = vec![self.value()?];
        while self.take(",") {
            values.push(self.value()?);
        }
        if self.take(")") { Ok(values) } else { Err(self.expected("a comma or a closing parenthesis")) }
    }

    /// It may be empty.
    fn value(&mut self) -> Result<String, String> {
        match self.word() {
            Some(value) if !is_label_name(value) => Err(format!("{value:?} is not a label's value: {NAME_RULE}")),
            value => Ok(value.unwrap_or_default().into()),
        }
    }

    fn number(&mut self) -> Result<i64, String> {
        let value = self.value()?;
        value.parse().map_err(|_| format!("< and > need a whole number, not {value:?}"))
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| !SYMBOLS.contains(token))
    }

    fn take(&mut self, wanted: &str) -> bool {
        self.0.next_if(|token| *token == wanted).is_some()
    }

    fn expected(&mut self, what: &str) -> String {
        let found = self.0.peek().map_or("the end".into(), |token| format!("{token:?}"));
        format!("expected {what}, and found {found}")
    }
}

/// Whether Kubernetes takes `key` for a label.
pub(crate) fn is_label_key(key: &str) -> bool {
    key.split_once('/').map_or(is_label_name(key), |(prefix, name)| is_dns_name(prefix) && is_label_name(name))
}

/// Whether Kubernetes takes `name` for an object, or before the slash of a label's key.
pub(crate) fn is_dns_name(name: &str) -> bool {
    let is_part = |part: &str| is_made_of(part, "-") && !part.contains(|c: char| c.is_ascii_uppercase());
    name.len() <= MOST_PREFIX_BYTES && name.split('.').all(is_part)
}

fn is_label_name(text: &str) -> bool {
    text.len() <= MOST_BYTES && is_made_of(text, "-_.")
}

/// Letters and digits, with `inner` between them.
fn is_made_of(text: &str, inner: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_operator_selects_as_in_kubernetes() {
        let labels = [("tier", "web"), ("example.com/spot", ""), ("rank", "7"), ("in", "notin")];
        let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
        let matching = "| |tier|!db|tier=web|tier == web|tier!=db|db!=x|tier in (db, web)|tier notin(db)|db notin (x)|\
            example.com/spot|example.com/spot=|example.com/spot in ()|example.com/spot in (a,)|tier!=|rank>6|rank<8|\
            in in (notin)|tier=web,!db, rank|example.com/spot=,tier";
        let others = "db|!tier|tier=Web|tier=|db=|tier!=web|tier in (db)|db in ()|tier notin (web,db)|rank>7|rank<7|\
            tier>1|!example.com/spot|tier=web,db";
        for (selectors, expected) in [(matching, true), (others, false)] {
            for text in selectors.split('|') {
                assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_bad_selector_is_refused_with_its_cause() {
        for (text, cause) in [
            ("a,", "expected a label's key, and found the end"),
            ("=b", "expected a label's key, and found \"=\""),
            ("!a=b", "expected a comma or the end, and found \"=\""),
            ("a=b c", "expected a comma or the end, and found \"c\""),
            ("a===b", "expected a comma or the end"),
            ("a IN (b)", "after \"a\", and found \"IN\""),
            ("a in b", "in parentheses"),
            ("a in (b c)", "closing parenthesis, and found \"c\""),
            ("a in (b", "closing parenthesis, and found the end"),
            ("a=web*", "\"web*\" is not a label's value"),
            (&format!("a={}", "b".repeat(64)), "at most 63"),
            ("a/b/c", "is not a label's key"),
            ("Example.com/a", "is not a label's key"),
            ("a>b", "a whole number"),
        ] {
            let error = text.parse::<Selector>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #[test]
        fn no_text_is_lost_between_tokens(text in "[a/é=!(),<> \t]{0,12}") {
            prop_assert_eq!(tokens(&text).collect::<String>(), text.replace([' ', '\t'], ""));
        }
    }
}
