//! Splits a YAML file into its objects before any is parsed.
//!
//! A list can be larger than memory, and one bad item must not cost the others, so no parser sees a list whole.

use std::io::{self, Read};

use serde_json::Value;

use super::lines::each_line;

/// etcd takes no object over 1.5 MiB.
const MAX_MIB: usize = 2;
const MAX_BYTES: usize = MAX_MIB << 20;
/// Keys count too, and so does what an alias repeats. A Node with its managedFields has a few thousand.
const MAX_VALUES: usize = 50_000;

/// The text of a document, or of one item of a list.
#[derive(Default)]
pub(super) struct Piece {
    pub line: usize,
    pub text: String,
    is_cut: bool,
}

impl Piece {
    fn push(&mut self, number: usize, line: &str) {
        self.is_cut |= self.text.len() + line.len() > MAX_BYTES;
        if self.text.is_empty() {
            self.line = number;
        }
        if !self.is_cut {
            self.text.push_str(line);
        }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// More than one where a list is written as JSON, which is not split.
    pub(super) fn objects(&self) -> Result<Vec<Value>, String> {
        if self.is_cut {
            return Err(format!("it is larger than the limit of {MAX_MIB} MiB"));
        }
        // The parser takes one for the end of the text.
        if self.text.contains('\0') {
            return Err("it has a NUL, so it is damaged".into());
        }
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_nodes: MAX_VALUES,
                max_total_scalar_bytes: MAX_BYTES,
                max_recorded_anchor_events: MAX_VALUES,
                max_recorded_anchor_bytes: MAX_BYTES,
            },
            strict_booleans: true,
            with_snippet: false,
        };
        let mut value: Value =
            serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| self.describe(&error))?;
        Ok(match value.get_mut("items").map(Value::take).unwrap_or(value) {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            object => vec![object],
        })
    }

    /// The parser's own words count lines from the start of the piece, and may quote it.
    fn describe(&self, error: &serde_saphyr::Error) -> String {
        match (error, error.location()) {
            (serde_saphyr::Error::AliasError { error, .. }, _) => self.describe(error),
            (serde_saphyr::Error::Budget { .. }, _) => {
                format!("it is past the limits of {MAX_VALUES} values, 64 levels and {MAX_MIB} MiB, aliases included")
            }
            (_, Some(at)) => {
                format!("it is not valid YAML at line {}", (self.line as u64 + at.line()).saturating_sub(1))
            }
            (_, None) => "it is not valid YAML".into(),
        }
    }

    /// The `metadata.name` of a piece that does not parse, if it is laid out as oc writes it.
    pub(super) fn name(&self) -> Option<&str> {
        let mut lines = self.text.lines().map(|line| {
            let rest = line.trim_start_matches([' ', '-']);
            (line.len() - rest.len(), rest.trim_end())
        });
        let (depth, _) = lines.find(|(_, text)| *text == "metadata:")?;
        let fields = lines.take_while(|(indent, _)| *indent > depth).filter(|(indent, _)| *indent == depth + 2);
        let name = fields.filter_map(|(_, text)| text.strip_prefix("name: ")).next()?.trim_matches(['"', '\'']);
        name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.')).then_some(name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Document,
    /// With the indentation of the items' dashes, from the first item on.
    Items(Option<usize>),
    /// The list's own fields, after its items.
    Trailer,
}

/// Shows `visit` each piece. After an error, the piece that was being read is not shown.
pub(super) fn split(content: &mut dyn Read, mut visit: impl FnMut(&Piece)) -> io::Result<()> {
    let (mut piece, mut within, mut number) = (Piece::default(), Within::Document, 0);
    let mut finish = |piece: &mut Piece| {
        let piece = std::mem::take(piece);
        if piece.is_cut || !piece.text.trim().is_empty() {
            visit(&piece);
        }
    };
    each_line(content, MAX_BYTES + 1, |line| {
        number += 1;
        let text = line.trim_end();
        let body = text.trim_start_matches(' ');
        let dash = (body == "-" || body.starts_with("- ")).then_some(text.len() - body.len());
        match within {
            _ if text == "---" || text.starts_with("--- #") => {
                finish(&mut piece);
                within = Within::Document;
            }
            Within::Document | Within::Trailer if text == "items:" => {
                (piece, within) = (Piece::default(), Within::Items(None));
            }
            Within::Trailer => {}
            Within::Items(_) if ["apiVersion:", "kind:", "metadata:"].iter().any(|key| text.starts_with(key)) => {
                finish(&mut piece);
                within = Within::Trailer;
            }
            Within::Items(indent) if dash.is_some() && (indent.is_none() || indent == dash) => {
                finish(&mut piece);
                piece.push(number, &line);
                within = Within::Items(dash);
            }
            _ => piece.push(number, &line),
        }
    })?;
    finish(&mut piece);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Vec<Result<Vec<Value>, String>> {
        let mut found = Vec::new();
        split(&mut text.as_bytes(), |piece| found.push(piece.objects())).unwrap();
        found
    }

    #[test]
    fn a_list_gives_the_same_objects_however_it_is_written() {
        for text in [
            "---\napiVersion: v1\nitems:\n- a:\n  - 1\n- b: |\n    - x\n    ---\nkind: List\nmetadata:\n  c: d\n",
            "\u{feff}kind: List\r\nitems:\r\n  # one\r\n  - a:\r\n      - 1\r\n\r\n  -\r\n    b: \"- x\\n---\\n\"",
            "a: [1]\n---\n---\nb: \"- x\\n---\\n\"\n",
            "{\n  \"items\": [\n    {\"a\": [1]}, {\"b\": \"- x\\n---\\n\"}]}",
        ] {
            let objects: Vec<_> = read(text).into_iter().flat_map(Result::unwrap).collect();
            assert_eq!(objects, [json!({"a": [1]}), json!({"b": "- x\n---\n"})], "{text}");
        }
    }

    #[test]
    fn a_bad_item_costs_only_itself() {
        let long = "x".repeat(MAX_BYTES);
        let found = read(&format!("items:\n- a: 1\n- b: 1\nstray: {{\n- c: {long}\n- d: 1\0\n- e: 1\n"));
        let causes: Vec<_> = found.iter().map(|piece| piece.as_ref().err().map_or("", String::as_str)).collect();
        let (invalid, large) = ("it is not valid YAML at line 4", "it is larger than the limit of 2 MiB");
        assert_eq!(causes, ["", invalid, large, "it has a NUL, so it is damaged", ""]);
    }

    #[test]
    fn aliases_and_nesting_are_held_to_the_limits() {
        let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        let doubling = format!("a0: &a0 x\n{}", levels.collect::<String>());
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(50));
        for text in [doubling, wide, format!("a:\n{}", "- ".repeat(100_000)), format!("a: [{}]", "0,".repeat(60_000))] {
            let cause = read(&text).remove(0).unwrap_err();
            assert!(cause.contains("past the limits"), "{}: {cause}", &text[..20]);
        }
    }

    #[test]
    fn the_name_of_a_broken_object_is_its_own_and_not_its_owners() {
        let text =
            "- metadata:\n    labels:\n      name: no\n    ownerReferences:\n    - name: no\n    name: a\n  b: {";
        assert_eq!(Piece { text: text.into(), ..Piece::default() }.name(), Some("a"));
    }
}
