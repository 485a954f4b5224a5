//! The manual's links resolve, its index is complete, and the tests that it names exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::pages::{Page, files, workspace};

/// A name in snake case with this many words is taken for a test. Fields have fewer.
const FEWEST_WORDS: usize = 5;

/// The targets of a page's links within the repository, as they are written.
fn links(page: &Page) -> Vec<String> {
    let targets = page.prose().into_iter().flat_map(|line| line.split("](").skip(1));
    let targets = targets.filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

/// The file that a link leads to, if it exists and has the heading that the link names.
fn follow(page: &Page, link: &str) -> Option<PathBuf> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { page.path.clone() } else { page.path.parent()?.join(file).canonicalize().ok()? };
    (anchor.is_empty() || anchors(&Page::read(&path)).contains(anchor)).then_some(path)
}

/// GitHub makes an anchor by putting a heading in lower case, with hyphens for spaces and no other punctuation.
fn anchors(page: &Page) -> BTreeSet<String> {
    let headings = page.prose().into_iter().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.chars().filter(|&letter| letter.is_alphanumeric() || matches!(letter, '-' | '_')).collect()
    };
    headings.map(anchor).collect()
}

fn named_tests(page: &Page) -> BTreeSet<String> {
    let fewest = if page.path.ends_with("guarantee-tests.md") { 2 } else { FEWEST_WORDS };
    let is_name = |span: &&str| {
        let is_metric = span.starts_with("nodeup_") && page.path.ends_with("output.md");
        let is_snake_case = span.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        is_snake_case && !is_metric && span.split('_').count() >= fewest
    };
    page.prose().into_iter().flat_map(|line| line.split('`')).filter(is_name).map(str::to_owned).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        let dead = links(&page).into_iter().filter(|link| follow(&page, link).is_none());
        broken.extend(dead.map(|link| format!("{}: {link}", page.name())));
    }
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn the_index_lists_every_page() {
    let index = Page::read(&workspace().join("docs/README.md"));
    let listed = BTreeSet::from_iter(links(&index).iter().filter_map(|link| follow(&index, link)));
    let pages = Page::all().into_iter().filter(|page| page.name().starts_with("docs/") && page.path != index.path);
    let missing = Vec::from_iter(pages.filter(|page| !listed.contains(&page.path)).map(|page| page.name()));
    assert!(missing.is_empty(), "docs/README.md does not list {missing:?}");
}

#[test]
fn every_test_that_the_docs_name_exists() {
    let mut tests = BTreeSet::new();
    for source in files(&workspace().join("crates"), "rs").iter().map(|path| fs::read_to_string(path).unwrap()) {
        let after_attribute = source.split("#[test]").skip(1).chain(source.split("#[tokio::test").skip(1));
        tests.extend(after_attribute.filter_map(|text| Some(text.split_once("fn ")?.1.split_once('(')?.0.to_owned())));
    }
    let named = BTreeSet::from_iter(Page::all().iter().flat_map(named_tests));
    assert!(!named.is_empty());
    assert_eq!(&named - &tests, BTreeSet::new(), "the docs name these, and no test has the name");
}

#[test]
fn pages_for_users_name_no_tests() {
    for page in Page::all().iter().filter(|page| page.is_for_users()) {
        assert_eq!(named_tests(page), BTreeSet::new(), "move these from {} to docs/development/", page.name());
    }
}
