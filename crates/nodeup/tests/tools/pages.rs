//! Finds the manual's pages, and splits each into prose and fenced code blocks.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Every file with this extension in the directory and its subdirectories, in order.
pub(crate) fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    let sources = paths.filter(|path| !path.ends_with("target")).flat_map(within);
    let mut found = Vec::from_iter(sources.filter(|path| path.extension().is_some_and(|has| has == extension)));
    found.sort();
    found
}

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    pub(crate) lines: Vec<String>,
}

pub(crate) struct Block {
    /// The text after the opening fence, such as `yaml title="node.yaml"`.
    pub(crate) info: String,
    /// The indentation of the fences, which a block in a list item has.
    pub(crate) indent: String,
    /// The page's lines between the fences.
    pub(crate) range: Range<usize>,
    /// Those lines without the indentation.
    pub(crate) lines: Vec<String>,
}

impl Page {
    pub(crate) fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), lines: fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect() }
    }

    /// The pages in `docs/`, and the Markdown files at the repository's root and in `examples/`.
    pub(crate) fn all() -> Vec<Self> {
        let others = ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md", "CHANGELOG.md", "examples/README.md"];
        let paths = files(&workspace().join("docs"), "md").into_iter().chain(others.map(|name| workspace().join(name)));
        paths.map(|path| Self::read(&path)).collect()
    }

    /// The path from the repository's root.
    pub(crate) fn name(&self) -> String {
        self.path.strip_prefix(workspace()).unwrap().display().to_string()
    }

    pub(crate) fn is_for_users(&self) -> bool {
        let name = self.name();
        name.ends_with("README.md") || (name.starts_with("docs/") && !name.starts_with("docs/development"))
    }

    pub(crate) fn blocks(&self) -> Vec<Block> {
        let fences = Vec::from_iter((0..self.lines.len()).filter(|&at| self.lines[at].trim_start().starts_with("```")));
        let block = |pair: &[usize]| {
            let &[open, close] = pair else { panic!("{}: a code block is not closed", self.name()) };
            let (indent, info) = self.lines[open].split_once("```").unwrap();
            let range = open + 1..close;
            let lines = self.lines[range.clone()].iter().map(|line| line.strip_prefix(indent).unwrap_or(line).into());
            Block { info: info.into(), indent: indent.into(), lines: lines.collect(), range }
        };
        fences.chunks(2).map(block).collect()
    }

    /// The lines outside code blocks.
    pub(crate) fn prose(&self) -> Vec<&str> {
        let blocks = self.blocks();
        let is_prose = |at: &usize| !blocks.iter().any(|block| block.range.contains(at));
        (0..self.lines.len()).filter(is_prose).map(|at| self.lines[at].as_str()).collect()
    }
}
