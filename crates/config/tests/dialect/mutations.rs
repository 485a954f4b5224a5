//! Seeded typing mistakes, for the property tests.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

const TYPED: [&str; 26] = [
    " ", "  ", "\t", "\n", ":", ": ", "- ", "\"", "'", "{", "}", "[", "]", ",", "#", "|", ">", "&a ", "*a", "!", "?",
    "\\", "x", "é", "\r", "\n---\n",
];

#[derive(Clone, Debug)]
pub(super) enum Typo {
    Type(Index, &'static str),
    DeleteCharacter(Index),
    Truncate(Index),
    Indent(Index, usize),
    DeleteLine(Index),
    RepeatLine(Index),
    SwapLines(Index),
    JoinLines(Index),
}

pub(super) fn typos(most: usize) -> impl Strategy<Value = Vec<Typo>> {
    let index = any::<Index>;
    let typo = prop_oneof![
        6 => (index(), select(&TYPED[..])).prop_map(|(at, text)| Typo::Type(at, text)),
        3 => index().prop_map(Typo::DeleteCharacter),
        1 => index().prop_map(Typo::Truncate),
        3 => (index(), 0..10usize).prop_map(|(at, width)| Typo::Indent(at, width)),
        1 => index().prop_map(Typo::DeleteLine),
        1 => index().prop_map(Typo::RepeatLine),
        1 => index().prop_map(Typo::SwapLines),
        1 => index().prop_map(Typo::JoinLines),
    ];
    proptest::collection::vec(typo, 1..=most)
}

pub(super) fn mutate(text: &str, typos: &[Typo]) -> String {
    typos.iter().fold(text.to_owned(), |text, typo| if text.is_empty() { text } else { typo.apply(text) })
}

impl Typo {
    fn apply(&self, mut text: String) -> String {
        let offset = |at: &Index| text.floor_char_boundary(at.index(text.len()));
        let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
        let count = lines.len();
        match self {
            Self::Type(at, typed) => text.insert_str(offset(at), typed),
            Self::DeleteCharacter(at) => _ = text.remove(offset(at)),
            Self::Truncate(at) => text.truncate(offset(at)),
            Self::Indent(at, width) => lines[at.index(count)] = " ".repeat(*width) + at.get(&lines).trim_start(),
            Self::DeleteLine(at) => _ = lines.remove(at.index(count)),
            Self::RepeatLine(at) => lines.insert(at.index(count), at.get(&lines).clone()),
            Self::SwapLines(at) => lines.swap(at.index(count), (at.index(count) + 1) % count),
            Self::JoinLines(at) => _ = lines[at.index(count)].pop(),
        }
        if matches!(self, Self::Type(..) | Self::DeleteCharacter(_) | Self::Truncate(_)) {
            text
        } else {
            lines.concat()
        }
    }
}

/// The same cases on every run, and twenty times as many with `NODEUP_SLOW`.
pub(super) fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let cases = if std::env::var_os("NODEUP_SLOW").is_some() { 20 * cases } else { cases };
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    TestRunner::new(config).run(&strategy, test).unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn any_input_gives_a_plan_or_an_error_with_a_place() {
    let mutated = || typos(6).prop_map(|typos| mutate(FULL, &typos).into_bytes());
    let layer = prop_oneof![8 => mutated(), 1 => any::<Vec<u8>>()];
    check(1000, proptest::collection::vec(layer, 1..=2), |layers| {
        let config = read(&layers);
        let (plan, found) = config.render(&Facts::default());
        prop_assert_eq!(plan.is_none(), found.errors > 0);
        for diagnostic in found.shown.iter().chain(&config.notes().shown) {
            prop_assert!(diagnostic.place.is_some() && !diagnostic.remedy.is_empty(), "{diagnostic}");
        }
        Ok(())
    });
}
