"""Finds the guards in Rust source, and routes each through `crate::guard`."""

from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
PREDICATES = {b"filter", b"any", b"all", b"find", b"retain", b"is_some_and", b"is_none_or", b"is_ok_and", b"take_while"}

# MUTANT=7:true forces guard 7. GUARD_TRACE names a file that gets each guard and value once, as it is reached.
SWITCH = """
fn guard(id: usize, value: bool) -> bool {
    use std::io::Write as _;
    use std::sync::{LazyLock, Mutex};
    static FORCED: LazyLock<Option<(usize, bool)>> = LazyLock::new(|| {
        let mutant = std::env::var("MUTANT").ok()?;
        let (id, value) = mutant.split_once(':')?;
        Some((id.parse().ok()?, value.parse().ok()?))
    });
    type Trace = (std::fs::File, std::collections::HashSet<(usize, bool)>);
    static TRACE: LazyLock<Option<Mutex<Trace>>> = LazyLock::new(|| {
        Some(Mutex::new((std::fs::File::create(std::env::var("GUARD_TRACE").ok()?).unwrap(), Default::default())))
    });
    if let Some(trace) = &*TRACE {
        let (file, seen) = &mut *trace.lock().unwrap();
        if seen.insert((id, value)) {
            writeln!(file, "{id}:{value}").unwrap();
        }
    }
    FORCED.filter(|forced| forced.0 == id).map_or(value, |forced| forced.1)
}
"""


@dataclass(frozen=True)
class Guard:
    """A test that a decision rests on, or a statement that only insists on a fact."""

    path: str
    line: int
    text: str
    is_statement: bool


def operator(node: Node) -> str:
    found = node.child_by_field_name("operator")
    return found.type if node.type == "binary_expression" and found else ""


def leaves(condition: Node | None) -> Iterator[Node]:
    """The parts of a condition that can each be forced."""
    if condition is None or condition.type in {"let_condition", "boolean_literal", "line_comment"}:
        return
    if condition.type in {"let_chain", "parenthesized_expression"} or operator(condition) in {"&&", "||"}:
        for child in condition.named_children:
            yield from leaves(child)
    else:
        yield condition


def conditions(node: Node) -> Iterator[Node]:
    """The guards that `node` itself introduces."""
    if node.type in {"if_expression", "match_pattern"}:
        yield from leaves(node.child_by_field_name("condition"))
    elif operator(node) in COMPARISONS | {"&&", "||"}:
        yield from leaves(node)
    elif node.type == "call_expression":
        function, arguments = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        method = function.child_by_field_name("field") if function else None
        if function and method and method.text in {b"then", b"then_some"}:
            yield from leaves(function.child_by_field_name("value"))
        elif arguments and method and method.text in PREDICATES:
            for argument in arguments.named_children:
                yield from leaves(argument.child_by_field_name("body"))


def only_insists(node: Node) -> bool:
    """`x()?;` or `let _ = x()?;`"""
    if node.type == "let_declaration":
        return (node.text or b"").startswith(b"let _ =") and (node.text or b"").endswith(b"?;")
    return node.type == "expression_statement" and node.named_children[0].type == "try_expression"


def walk(node: Node) -> Iterator[Node]:
    if node.type != "mod_item":  # The only inline modules are tests.
        yield node
        for child in node.named_children:
            yield from walk(child)


def instrument(path: str, source: bytes, guards: list[Guard]) -> bytes:
    """`source` with a switch on each guard. They are added to `guards`, where their index is their id."""
    nodes = list(walk(Parser(Language(tree_sitter_rust.language())).parse(source).root_node))
    found = {leaf.byte_range: leaf for node in nodes for leaf in conditions(node)}
    found |= {node.byte_range: node for node in nodes if only_insists(node)}
    insertions: list[tuple[int, int, str]] = []
    for (start, end), node in sorted(found.items()):
        is_statement = only_insists(node)
        call = f"crate::guard({len(guards)}, "
        before, after = (f"if {call}true) {{ ", " }") if is_statement else (call, ")")
        # Of two guards that begin together, the longer is the outer one.
        insertions += [(start, start - end, before), (end, -len(source), after)]
        guards.append(Guard(path, node.start_point.row + 1, " ".join(source[start:end].decode().split()), is_statement))
    for offset, _, text in sorted(insertions, reverse=True):
        source = source[:offset] + text.encode() + source[offset:]
    return source
