//! Splits, gaps, floods and the text that is kept.

use proptest::prelude::*;

use super::*;

#[test]
fn half_a_line_is_neither_read_nor_joined_to_what_follows() {
    let mut log = console();
    log.push(format!("{}ignition[7]: GET result: O", get_error("EOF")).as_bytes());
    log.disconnected();
    log.push(b"K\nGET https://me:pass");
    assert_eq!(log.diagnosis().cause, Cause::Refused);
    assert!(log.text().ends_with("GET result: O\nK\nGET …"), "{}", log.text());
}

#[test]
fn a_log_may_start_within_a_line() {
    assert_eq!(read("ition[7]: GET result: Not Found\n").cause, Cause::HttpError);
}

#[test]
fn blanks_are_nothing() {
    let mut log = console();
    log.push(b"\r\n \x1b[0m\0\n ");
    assert!(log.is_empty() && log.text().is_empty());
    assert_eq!(log.diagnosis(), Diagnosis::default());
    log.push(b"x");
    assert!(!log.is_empty());
}

#[test]
fn the_text_is_the_head_and_the_tail() {
    let mut log = console();
    (0..5000).for_each(|i| log.push(format!("line {i:04}\n").as_bytes()));
    let text = log.text();
    assert!(text.starts_with("line 0000\n") && text.ends_with("line 4999"));
    assert!(text.contains("line 0613\n[lines left out: 3362]\nline 3976\n"));
}

#[test]
fn a_spinner_crowds_out_nothing() {
    let (mut log, mut shown) = (console(), Vec::new());
    for second in 0..1000 {
        let spinner =
            format!("\x1bM\r\x1b[K[ **   ] A start job is running for Ignition (fetch) ({second}s / no limit)\r\n");
        let line = if second == 500 { "\x1btoken=abc Bearer\0abc\n" } else { &spinner };
        log.push_with(line.as_bytes(), |line| shown.push(line.to_owned()));
    }
    assert_eq!(shown[1..], ["token=[redacted] Bearer [redacted]"]);
    assert_eq!(log.text().lines().count(), 3);
    assert!(log.text().ends_with("(999s / no limit)"));
}

#[test]
fn user_data_shows_nowhere() {
    let mut log = ConsoleLog::new(None, Arc::new("#!/bin/sh\njoin open-sesame-now".into()));
    log.push_with(b"ignition[7]: Ignition failed: open-sesame-now\n", |line| assert!(!line.contains("sesame")));
    assert!(!format!("{log:?} {:?} {}", log.diagnosis(), log.text()).contains("sesame"));
}

fn piece() -> impl Strategy<Value = Vec<u8>> {
    let lines = [FILES_PASSED, SWITCH_ROOT, ATTEMPT, "w login: ", "grub> ", "Ignition: ran on ", "Ignition failed: "];
    prop_oneof![
        prop::collection::vec(any::<u8>(), 0..20),
        "(\x1b\\[|GET error: |://|token=|[?@:= é\r\n\\[\\]]|Bearer |a\\[1\\]: |Job |start running ){0,6}"
            .prop_map(String::into_bytes),
        prop::sample::select(lines.map(Vec::from).to_vec()),
        "EOF|x509: é|i/o timeout".prop_map(|reason| get_error(&reason).into_bytes()),
        ("é |token=a |ab cd\n", 0..900_usize).prop_map(|(word, times)| word.repeat(times).into_bytes()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn any_split_gives_the_same_bounded_result(
        pieces in prop::collection::vec(piece(), 0..60),
        sizes in prop::collection::vec(1..200_usize, 1..8),
    ) {
        let bytes = pieces.concat();
        let (mut whole, mut split) = (console(), console());
        whole.push(&bytes);
        let mut rest = bytes.as_slice();
        for size in sizes.iter().cycle() {
            let (chunk, after) = rest.split_at(rest.len().min(*size));
            split.push(chunk);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        let (diagnosis, text) = (split.diagnosis(), split.text());
        prop_assert_eq!((&diagnosis, &text), (&whole.diagnosis(), &whole.text()));
        prop_assert!(split.excerpt.bytes_held() + split.unfinished.capacity() <= 22 * 1024);
        prop_assert!(text.len() <= 17 * 1024 && !text.replace('\n', "").contains(char::is_control));
        prop_assert!(diagnosis.lines.len() <= 3);
        prop_assert!(diagnosis.lines.iter().all(|line| line.chars().count() <= 300 && !line.contains(char::is_control)));
    }
}
