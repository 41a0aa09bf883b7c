//! Parses YAML and JSON into trees, within limits. No error quotes the text, as it may be a Secret's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::tree::{Content, Node};

const MAX_DEPTH: usize = 100;
/// Each takes over 100 bytes of memory, however short it is in the file. An exported Machine has about 100.
const MAX_VALUES: usize = 1_000_000;
const MAX_KEYS: usize = 5000;
const MAX_KEY_BYTES: usize = 1024;
const MAX_ALIASED_MIB: usize = 32;
/// What a node counts for beside its text, so that aliases of empty nodes are limited too.
const NODE_BYTES: usize = 32;
const NO_BREAK_SPACE: char = '\u{a0}';
const ODD_SPACE: &str = "a no-break space (U+00A0) stands where YAML needs a plain one";

#[derive(Debug)]
pub(super) struct SyntaxError {
    pub line: usize,
    pub message: String,
}

fn refuse<T>(line: usize, message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError { line, message: message.into() })
}

/// The documents of `text` that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let mut documents = Vec::new();
    let (mut lines_before, mut values) = (0, 0);
    for part in json_values(text).unwrap_or_else(|| vec![text]) {
        let mut builder = Builder::new(part, lines_before, values);
        let parsed = builder.documents().map_err(|error| find_paste_error(text, error))?;
        documents.extend(parsed.into_iter().filter(|document| !document.is_null()));
        values = builder.values;
        lines_before += part.matches('\n').count();
    }
    Ok(documents)
}

/// Names what came along from a web page or a chat, since the parser fails only further on.
fn find_paste_error(text: &str, error: SyntaxError) -> SyntaxError {
    let pasted = text.lines().zip(1..=error.line).find_map(|(content, line)| {
        let is_fence = content.starts_with("```");
        let after_key = content.split_once(':').is_some_and(|(_, rest)| rest.starts_with(NO_BREAK_SPACE));
        let has_odd_space = content.trim_start_matches([' ', '-']).starts_with(NO_BREAK_SPACE) || after_key;
        let message = if is_fence { "remove the Markdown fence" } else { ODD_SPACE };
        (is_fence || has_odd_space).then(|| SyntaxError { line, message: message.into() })
    });
    pasted.unwrap_or(error)
}

/// JSON values one after another, as `jq` prints them. kubectl takes that, although it is not YAML.
fn json_values(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    // Each is at least one value, so more than this are refused anyway.
    while let Some(value) = stream.next().filter(|_| parts.len() <= MAX_VALUES) {
        value.ok()?;
        parts.push(text.get(start..stream.byte_offset())?);
        start = stream.byte_offset();
    }
    Some(parts)
}

/// A node with the size and the height that it has once its aliases are expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    height: usize,
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
    anchors: HashMap<usize, Measured>,
    aliased_bytes: usize,
    /// How many the file has had so far.
    values: usize,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, lines_before: usize, values: usize) -> Self {
        let mut options = Options::default();
        options.set_emit_comments(false);
        // As kubectl does, so that user data is the same bytes here and in a cluster.
        options.block_scalar_eof_without_line_feed = true;
        let parser = Parser::new_from_str_with_options(text, options);
        Self { parser, lines_before, anchors: HashMap::new(), aliased_bytes: 0, values }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), SyntaxError> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => refuse(self.lines_before + error.marker().line(), describe(&error)),
            None => Ok((Event::StreamEnd, self.lines_before)),
        }
    }

    fn documents(&mut self) -> Result<Vec<Node>, SyntaxError> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (Event::DocumentStart(..), line) => {
                    self.count_value(line)?;
                    documents.extend(self.node(0)?.map(|measured| measured.node));
                }
                _ => {}
            }
        }
    }

    fn count_value(&mut self, line: usize) -> Result<(), SyntaxError> {
        self.values += 1;
        match self.values {
            ..=MAX_VALUES => Ok(()),
            _ => refuse(line, format!("the file has more than the limit of {MAX_VALUES} values; split it")),
        }
    }

    /// The next node, or `None` at the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Measured>, SyntaxError> {
        let (event, line) = self.next()?;
        if depth > MAX_DEPTH {
            return refuse(line, too_deep());
        }
        let (content, anchor, bytes, height) = match event {
            Event::Alias(anchor) => return self.alias(anchor, line, depth).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                let bare = style == ScalarStyle::Plain && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let bytes = text.len();
                (Content::Scalar { text: text.into_owned(), bare }, anchor, bytes, 0)
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let (mut children, mut bytes, mut height) = (Vec::new(), 0, 0);
                let is_list = matches!(event, Event::SequenceStart(..));
                while let Some(child) = self.node(depth + 1)? {
                    let is_key = !is_list && children.len() % 2 == 0;
                    if !is_key {
                        self.count_value(child.node.line)?;
                    }
                    (bytes, height) = (bytes + child.bytes, height.max(child.height + 1));
                    children.push(child.node);
                }
                (if is_list { Content::List(children) } else { mapping(children)? }, anchor, bytes, height)
            }
            _ => return Ok(None),
        };
        let measured = Measured { node: Node { line, content: Arc::new(content) }, bytes: bytes + NODE_BYTES, height };
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(Some(measured))
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Measured, SyntaxError> {
        let Some(mut measured) = self.anchors.get(&anchor).cloned() else {
            return refuse(line, "an alias refers to a value that contains it");
        };
        self.aliased_bytes += measured.bytes;
        if self.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return refuse(line, format!("aliases expand to more than the limit of {MAX_ALIASED_MIB} MiB"));
        }
        if depth + measured.height > MAX_DEPTH {
            return refuse(line, too_deep());
        }
        measured.node.line = line;
        Ok(measured)
    }
}

/// Pairs keys with values, and resolves `<<`: a mapping's own keys win, then the earlier of the merged ones.
fn mapping(children: Vec<Node>) -> Result<Content, SyntaxError> {
    let (mut entries, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Content::Scalar { text, bare } = &*key.content else {
            return refuse(key.line, "a key must be text; is this a {{ placeholder }} that was not filled in?");
        };
        if text.len() > MAX_KEY_BYTES {
            return refuse(key.line, format!("a key is longer than the limit of {MAX_KEY_BYTES} bytes"));
        }
        // It looks like indentation, and would move the key to another object.
        if *bare && text.starts_with(NO_BREAK_SPACE) {
            return refuse(key.line, ODD_SPACE);
        }
        if *bare && text == "<<" {
            for source in value.items().unwrap_or(std::slice::from_ref(&value)) {
                let Some(source) = source.entries() else { return refuse(key.line, "<< takes only mappings") };
                merged.extend_from_slice(source);
            }
        } else if let Some(first) = lines.insert(text.clone(), key.line) {
            let starts_object = matches!(text.as_str(), "apiVersion" | "kind");
            let hint = if starts_object { "; is a --- missing between two objects?" } else { "" };
            return refuse(key.line, format!("duplicate key: it is already set on line {first}{hint}"));
        } else {
            entries.push((text.clone(), Node { line: key.line, ..value }));
        }
    }
    let mut taken: HashSet<String> = lines.into_keys().collect();
    entries.extend(merged.into_iter().filter(|(key, _)| taken.insert(key.clone())));
    match entries.get(MAX_KEYS) {
        Some((_, node)) => refuse(node.line, format!("a mapping has more than the limit of {MAX_KEYS} keys")),
        None => Ok(Content::Map(entries)),
    }
}

fn too_deep() -> String {
    format!("nesting is deeper than the limit of {MAX_DEPTH} levels")
}

fn describe(error: &ScanError) -> String {
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(),
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character".into(),
        _ => error.info(),
    };
    format!("not valid YAML or JSON at column {}: {cause}", error.marker().col() + 1)
}
