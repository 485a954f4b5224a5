//! Seeded properties of the endpoint parser and of quoting.

use nodeup_plan::{UnitFile, split_words};
use nodeup_render::quote::{check_variable_name, environment_line, exec_argument, expanding_exec_argument, shell_word};
use nodeup_types::Severity;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::mirrors::{mirror, spellings};

/// Any text, but mostly what some format reads as syntax.
fn text() -> impl Strategy<Value = String> {
    r#"([ \t\n\r"'\\;#$%`{}=*~a-c0-9xü-]|[^\x00]){0,12}"#
}

fn endpoint() -> impl Strategy<Value = String> {
    let parts = concat!(
        "(https?://|HTTP://|http:|//)?(u(:p)?@)?",
        r#"(m\.test|localhost|\[::1\]|\[a::1%25e\]|[a"'ü%.]{1,4})(:[0-9x]{0,6})?"#,
        r#"([/?#.v2 "'\\\[\]%a]|%2[fF]){0,8}"#,
    );
    prop_oneof![parts, text()]
}

/// The words that systemd finds after `/bin/a`, before it expands anything.
fn arguments(quoted: &[String]) -> Vec<String> {
    let file = UnitFile::parse(&format!("[Service]\nExecStart=/bin/a {}\nNice=1\n", quoted.join(" \\\n  ")));
    assert_eq!(file.directives.len(), 2);
    assert!(quoted.iter().all(|word| word != ";"));
    split_words(&file.directives[0].value).unwrap().split_off(1)
}

/// Undoes a doubling. None if one stands alone, and so would be expanded.
fn halved(text: &str, letter: char) -> Option<String> {
    let parts: Vec<&str> = text.split(&format!("{letter}{letter}")).collect();
    parts.iter().all(|part| !part.contains(letter)).then(|| parts.join(&letter.to_string()))
}

/// One word as a POSIX shell reads it. None if it would be split, expanded or left open.
fn unquoted(word: &str) -> Option<String> {
    let (mut read, mut quote, mut letters) = (String::new(), None, word.chars());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            _ if quote == Some(letter) => quote = None,
            (None, '\'' | '"') => quote = Some(letter),
            (None, '\\') => read.push(letters.next()?),
            (Some('"'), '\\') => read.push(letters.next().filter(|next| "\"\\$`".contains(*next))?),
            (Some('"'), '$' | '`') => return None,
            (None, _) if letter.is_whitespace() || "|&;<>()$`*?[]#~={}!".contains(letter) => return None,
            _ => read.push(letter),
        }
    }
    (quote.is_none() && !word.is_empty()).then_some(read)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn accepted_endpoints_come_back_from_hosts_toml_in_order(endpoints in prop::collection::vec(endpoint(), 0..5)) {
        let endpoints: Vec<&str> = endpoints.iter().map(String::as_str).collect();
        let mut expected = Vec::new();
        for endpoint in &endpoints {
            let (alone, problems) = mirror(&[endpoint]);
            prop_assert_eq!(alone.is_empty(), problems.has_errors());
            // Only a login is taken out.
            prop_assert!(alone.iter().all(|(key, _)| key == endpoint || endpoint.contains('@')));
            expected.extend(alone.into_iter().find(|host| !expected.contains(host)));
        }
        prop_assert_eq!(mirror(&endpoints).0, expected);
    }

    #[test]
    fn a_suggested_spelling_is_accepted(endpoint in endpoint().prop_filter("quoting", |text| !text.contains('`'))) {
        for error in mirror(&[&endpoint]).1.iter().filter(|problem| problem.severity == Severity::Error) {
            for spelling in spellings(&error.remedy) {
                prop_assert!(!mirror(&[spelling]).1.has_errors(), "{}", spelling);
            }
        }
    }

    #[test]
    fn an_exec_argument_is_one_word_with_nothing_to_expand(words in prop::collection::vec(text(), 1..4)) {
        let read = arguments(&words.iter().map(|word| exec_argument(word)).collect::<Vec<_>>());
        let read: Option<Vec<String>> = read.iter().map(|word| halved(&halved(word, '%')?, '$')).collect();
        prop_assert_eq!(read, Some(words));
    }

    #[test]
    fn an_expanding_exec_argument_is_one_word(words in prop::collection::vec(text(), 1..4)) {
        prop_assert_eq!(arguments(&words.iter().map(|word| expanding_exec_argument(word)).collect::<Vec<_>>()), words);
    }

    #[test]
    fn an_environment_line_holds_its_value_or_is_refused(value in text()) {
        match environment_line("A", &value) {
            Ok(line) => prop_assert_eq!(unquoted(&line["A=".len()..line.len() - 1]), Some(value)),
            Err(_) => prop_assert!(!value.chars().all(|letter| matches!(letter, '\t' | '\n' | ' '..='~' | 'ü'))),
        }
    }

    #[test]
    fn a_variable_name_is_an_identifier(name in "[A-Za-z_][A-Za-z0-9_]{0,5}", other in "[^A-Za-z0-9_]") {
        prop_assert!(check_variable_name(&name).is_ok());
        for bad in [String::new(), format!("1{name}"), format!("{name}{other}"), format!("{other}{name}")] {
            prop_assert!(check_variable_name(&bad).is_err() && environment_line(&bad, "").is_err());
        }
    }

    #[test]
    fn a_shell_word_is_one_word(word in text()) {
        prop_assert_eq!(unquoted(&shell_word(&word)), Some(word));
    }
}
