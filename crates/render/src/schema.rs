//! The keys that another program reads, with their types, from a table in a text file.
//!
//! A line is `TYPE [@FIRST..LAST] NAME…`, and the lines indented below it are the keys of each of those names.
//! `[TYPE]` is a list, `*` is any name, and `@` gives the release lines that have the key. A name may be on several
//! lines, and then has the keys of all of them.

use std::iter::Peekable;
use std::ops::RangeInclusive;

use nodeup_types::{GoDuration, Invalid};

/// A major and a minor version.
pub(crate) type Release = (u64, u64);

#[derive(Debug)]
pub(crate) struct Entry {
    names: Vec<&'static str>,
    /// The type's name. Each reader of a table gives meaning to its own.
    pub(crate) kind: &'static str,
    /// What follows a colon in the type: `int:0..100`, `choice:a|b`.
    detail: &'static str,
    pub(crate) is_list: bool,
    releases: RangeInclusive<Release>,
    keys: Vec<Entry>,
}

impl Entry {
    /// The whole table, as the keys of a nameless entry.
    pub(crate) fn parse(table: &'static str) -> Self {
        let mut lines = table.lines().filter(|line| !line.is_empty() && !line.trim().starts_with('#')).peekable();
        Self { keys: Self::block(&mut lines, 0), ..Self::line("table") }
    }

    fn block(lines: &mut Peekable<impl Iterator<Item = &'static str>>, indent: usize) -> Vec<Self> {
        let mut entries = Vec::new();
        while let Some(line) = lines.next_if(|line| line.len() - line.trim_start().len() == indent) {
            entries.push(Self { keys: Self::block(lines, indent + 2), ..Self::line(line) });
        }
        debug_assert!(indent > 0 || lines.peek().is_none(), "a line is badly indented");
        entries
    }

    fn line(line: &'static str) -> Self {
        let mut words = line.split_whitespace().peekable();
        let written = words.next().unwrap_or_default();
        let bare = written.trim_matches(['[', ']']);
        let (kind, detail) = bare.split_once(':').unwrap_or((bare, ""));
        let range = words.next_if(|word| word.starts_with('@')).and_then(|word| word[1..].split_once(".."));
        let (first, last) = range.unwrap_or_default();
        let release = |text: &str| {
            let (major, minor) = text.split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        let releases = release(first).unwrap_or((0, 0))..=release(last).unwrap_or((u64::MAX, 0));
        Self { names: words.collect(), kind, detail, is_list: bare != written, releases, keys: Vec::new() }
    }

    pub(crate) fn choices(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.detail.split('|')
    }

    /// Checks that the text is one of the choices. The empty text is accepted, since it stands for the default.
    pub(crate) fn check_choice(&self, text: &str, reader: &str) -> Result<(), Invalid> {
        if text.is_empty() || self.choices().any(|choice| choice == text) {
            return Ok(());
        }
        Err(Invalid::new(format!("{reader} does not know this value"), suggest_one_of(text, self.choices())))
    }

    /// Returns an integer's range. An end that the table leaves out is that of a 32-bit integer.
    pub(crate) fn range(&self) -> RangeInclusive<i64> {
        let Some((least, most)) = self.detail.split_once("..") else { return i64::MIN..=i64::MAX };
        least.parse().unwrap_or(i32::MIN.into())..=most.parse().unwrap_or(i32::MAX.into())
    }
}

/// Why a table does not have a key in some release.
pub(crate) enum Absence {
    Until(Release),
    RemovedAfter(Release),
    Unknown,
}

/// A position in a table of keys, for one release.
#[derive(Clone)]
pub(crate) struct Cursor {
    entry: &'static Entry,
    /// Further lines with the same name.
    others: Vec<&'static Entry>,
    release: Release,
}

impl Cursor {
    pub(crate) fn top(table: &'static Entry, release: Release) -> Self {
        Self { entry: table, others: Vec::new(), release }
    }

    pub(crate) fn entry(&self) -> &'static Entry {
        self.entry
    }

    fn keys(&self) -> impl Iterator<Item = &'static Entry> {
        [self.entry].into_iter().chain(self.others.iter().copied()).flat_map(|entry| &entry.keys)
    }

    pub(crate) fn key(&self, name: &str) -> Result<Self, Absence> {
        let named = || self.keys().filter(|key| key.names.contains(&name) || key.names == ["*"]);
        let mut current = named().filter(|key| key.releases.contains(&self.release));
        if let Some(entry) = current.next() {
            return Ok(Self { entry, others: current.collect(), release: self.release });
        }
        Err(match named().next().map(|key| &key.releases) {
            Some(releases) if self.release < *releases.start() => Absence::Until(*releases.start()),
            Some(releases) => Absence::RemovedAfter(*releases.end()),
            None => Absence::Unknown,
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.keys().filter(|key| key.releases.contains(&self.release)).flat_map(|key| key.names.iter().copied())
    }

    /// The names on the lines of one type.
    pub(crate) fn names_of(&self, kind: &str) -> Vec<&'static str> {
        let lines = self.keys().filter(|key| key.kind == kind && key.releases.contains(&self.release));
        lines.flat_map(|key| key.names.iter().copied()).collect()
    }
}

/// Go's `time.ParseDuration`, in seconds.
pub(crate) fn seconds(text: &str) -> Option<f64> {
    let (sign, size) = text.strip_prefix('-').map_or((1.0, text), |size| (-1.0, size));
    size.parse::<GoDuration>().ok().map(|duration| sign * duration.0.as_secs_f64())
}

pub(crate) fn not_a_duration() -> Invalid {
    Invalid::new("this is not a duration", "give each number a unit from ms to h, as in \"90s\", \"5m\" or \"1h30m\"")
}

/// The known word that `word` is probably a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_ascii_lowercase().replace(['_', '-'], "");
    let word = Some(word).filter(|word| word.len() <= 64).map(plain)?;
    // Measuring is slow, and a word much longer or shorter cannot be near.
    let length = |text: &str| text.chars().filter(|letter| !matches!(letter, '_' | '-')).count();
    let known = known.into_iter().filter(|known| length(known).abs_diff(length(&word)) <= 3);
    let distances = known.map(|known| (strsim::osa_distance(&word, &plain(known)), known));
    let near = distances.filter(|(distance, known)| *distance <= (known.len() / 3).clamp(1, 3));
    near.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}

/// Returns a remedy that names the word that was probably meant, or else `otherwise`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(word, known).map_or(otherwise.to_owned(), |meant| format!("did you mean `{meant}`?"))
}

/// Like [`suggest`], for words that are few enough to list.
pub(crate) fn suggest_one_of<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.collect();
    suggest(word, known.iter().copied(), &format!("write one of {}", known.join(", ")))
}
