//! Text from outside, made fit to store and to print.

/// One line of at most `limit` characters, without anything that a terminal would act on.
pub fn printable(text: &str, limit: usize) -> String {
    let spaced: String = text.chars().map(|c| if is_terminal_control(c) { ' ' } else { c }).collect();
    let mut line = spaced.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() > limit {
        line = line.chars().take(limit.saturating_sub(1)).chain(['…']).take(limit).collect();
    }
    line
}

/// Control characters, and the marks that reorder text.
fn is_terminal_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{206f}')
}

/// Whether a terminal would act on `c`, break the line at it, or show nothing for it.
pub fn is_invisible(c: char) -> bool {
    is_terminal_control(c)
        || matches!(c, '\u{ad}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{2064}')
        || matches!(c, '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// The candidate that `word` is most likely a typo of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A comparison costs the product of the two lengths, and no name is longer than this.
    let is_name = |text: &str| text.len() <= 253;
    let word = is_name(word).then(|| word.to_lowercase())?;
    candidates
        .into_iter()
        .filter(|candidate| is_name(candidate))
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.65)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_spaces() {
        assert_eq!(printable("a\u{1b}[2J\r\nb\u{202e}c", 80), "a [2J b c");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(printable("ééééé", 3), "éé…");
        assert_eq!(printable("ééé", 3), "ééé");
    }

    #[test]
    fn only_a_close_word_is_suggested() {
        assert_eq!(nearest("Subent", ["zone", "subnet"]), Some("subnet"));
        assert_eq!(nearest("flavor", ["zone", "subnet"]), None);
    }
}
