//! A plan as a tree of golden files.
//!
//! git keeps neither owners, nor most of a mode, nor empty directories, and links not everywhere. So the tree has
//! only plain files with content, and a manifest has the rest. The manifest also says which files `--out` wrote.

mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use nodeup_agent::Failure;
use nodeup_host::{Found, Root};
use nodeup_plan::{Body, Change, Content, Entry, Plan, View};
use nodeup_types::{Invalid, Mode, NodePath};

use crate::show;

const MANIFEST: &str = "/nodeup-manifest.txt";
const MANIFEST_HEAD: &str = "# Written by `nodeup render --out`. Format 1.\n";
const ATTRIBUTES: &str = "/.gitattributes";
/// A line of the manifest that ends in a path and has this kind is a file of the tree.
const STORED: &str = "file";

pub(crate) struct Golden {
    files: BTreeMap<NodePath, Vec<u8>>,
    /// Those with `secret: false`.
    shown_whole: BTreeSet<NodePath>,
}

/// From a directory to the golden files.
pub(crate) struct Comparison {
    pub(crate) ours: Vec<Change>,
    /// Files that are not wanted, and that nodeup did not write.
    pub(crate) foreign: Vec<Change>,
    /// Files that would be overwritten, and that nodeup did not write.
    obstacles: Vec<NodePath>,
}

impl Golden {
    pub(crate) fn new(plan: &Plan) -> Result<Self, Invalid> {
        let mut files = BTreeMap::new();
        let mut manifest = format!("{MANIFEST_HEAD}\n[paths]\n");
        for (path, entry) in plan.layout() {
            let (kind, note, bytes) = match (&entry, plan.view(&path, &entry)) {
                (Entry::File(nodeup_plan::File { content: Content::Binary(bytes), .. }), _) => {
                    (STORED, String::new(), Some(bytes.0.clone()))
                }
                (_, View::File { body: Body::Text(text), .. }) => (STORED, String::new(), Some(text.into_bytes())),
                (_, View::File { body: Body::Secret, .. }) => ("secret", String::new(), None),
                (_, View::File { body: Body::Summary(summary), .. }) => ("fetched", format!(": {summary}"), None),
                (_, View::Link(target)) => ("link", format!(" -> {target}"), None),
                (_, View::Directory | View::OwnedDirectory(_)) => ("dir", String::new(), None),
            };
            if let Entry::File(file) = &entry {
                let access = format!("{} {}:{}", file.mode, file.owner, file.group);
                _ = writeln!(manifest, "{kind:7} {access:14} {path}{note}");
                file.restarts.iter().for_each(|unit| _ = writeln!(manifest, "  restarts {unit}"));
                file.on_change.iter().for_each(|command| _ = writeln!(manifest, "  runs {command}"));
            } else {
                let access =
                    plan.directory_access.get(&path).map(|it| format!("{} {}:{}", it.mode, it.owner, it.group));
                _ = writeln!(manifest, "{kind:7} {:14} {path}{note}", access.as_deref().unwrap_or("- -"));
            }
            files.extend(bytes.map(|bytes| (place_in_tree(&path), bytes)));
        }
        manifest += &sections::sections(plan);
        for (path, text) in [(MANIFEST, manifest.as_str()), (ATTRIBUTES, "* -text\n")] {
            if files.insert(NodePath::fixed(path), text.as_bytes().to_vec()).is_some() {
                return Err(Invalid::new(
                    format!("golden files keep {path} for themselves"),
                    "give the file another path",
                ));
            }
        }
        let shown_whole = plan.files.iter().filter(|(_, file)| file.shows_whole).map(|(path, _)| place_in_tree(path));
        Ok(Self { files, shown_whole: shown_whole.collect() })
    }

    /// Everything, for reading.
    pub(crate) fn listing(&self) -> String {
        let (manifest, files): (Vec<_>, Vec<_>) = self.files.iter().partition(|(path, _)| path.as_str() == MANIFEST);
        let mut text = String::new();
        for (path, bytes) in files.into_iter().filter(|(path, _)| path.as_str() != ATTRIBUTES) {
            let body = Body::of_file(bytes, self.shown_whole.contains(path));
            let (Body::Text(content) | Body::Summary(content)) = body else { continue };
            _ = writeln!(text, "==> {path} <==\n{}\n", content.trim_end_matches('\n'));
        }
        text.extend(manifest.iter().map(|(_, bytes)| String::from_utf8_lossy(&bytes[MANIFEST_HEAD.len() + 1..])));
        show::printable(&text)
    }

    pub(crate) fn compare(&self, directory: &Path) -> Result<Comparison, Failure> {
        if directory.canonicalize().is_ok_and(|directory| directory == Path::new("/")) {
            return Err(Failure::Refused("golden files do not belong in /; name a directory of their own".into()));
        }
        let root = Root::beneath(directory);
        let written = written_earlier(&root);
        let mut paths = BTreeSet::from_iter(self.files.keys().cloned());
        walk(&root, &NodePath::fixed("/"), &mut paths)?;

        let mut comparison = Comparison { ours: Vec::new(), foreign: Vec::new(), obstacles: Vec::new() };
        for path in paths {
            let (wanted, shows_whole) = (self.files.get(&path), self.shown_whole.contains(&path));
            let view = |bytes: &[u8]| view(Body::of_file(bytes, shows_whole));
            let before = match root.inspect(&path)? {
                Some(Found::File { .. }) => match root.read(&path)? {
                    bytes if bytes.as_ref() == wanted => continue,
                    bytes => bytes.as_deref().map(view),
                },
                Some(Found::Link(target)) => Some(View::Link(target)),
                Some(Found::Directory | Found::Special) | None => None,
            };
            let is_foreign = before.is_some() && !written.contains(&path);
            if is_foreign && wanted.is_some() {
                comparison.obstacles.push(path.clone());
            }
            let list = if is_foreign && wanted.is_none() { &mut comparison.foreign } else { &mut comparison.ours };
            list.push(Change { path, before, after: wanted.map(|bytes| view(bytes)), rewrites: true });
        }
        Ok(comparison)
    }

    /// Stale files go while the old manifest still names them, and new ones come once the new manifest does.
    pub(crate) fn write(&self, directory: &Path, comparison: &Comparison) -> Result<(), Failure> {
        if let Some(path) = comparison.obstacles.first() {
            let place = directory.display();
            return Err(Failure::Refused(format!(
                "nodeup did not write {place}{path}, and will not replace it; delete it, or use another directory"
            )));
        }
        std::fs::create_dir_all(directory)
            .map_err(|error| Failure::Failed(format!("cannot make {}: {error}", directory.display())))?;
        let root = Root::beneath(directory);
        let mut changes: Vec<&Change> = comparison.ours.iter().collect();
        changes.sort_by_key(|change| (change.after.is_some(), change.path.as_str() != MANIFEST));
        for Change { path, .. } in changes {
            match self.files.get(path) {
                Some(bytes) => _ = root.write(path, bytes, Mode::PUBLIC)?,
                None => {
                    root.remove(path)?;
                    path.ancestors().all(|ancestor| ancestor.parent().is_some() && root.remove_if_empty(&ancestor));
                }
            }
        }
        Ok(())
    }
}

/// git would obey a `.gitignore` and skip a `.git`, so such names lose their dot.
fn place_in_tree(path: &NodePath) -> NodePath {
    NodePath::fixed("/").join(path.as_str().replace("/dot.git", "/dot.dot.git").replace("/.git", "/dot.git"))
}

fn view(body: Body) -> View {
    View::File { mode: Mode::PUBLIC, owner: String::new(), group: String::new(), body }
}

fn written_earlier(root: &Root) -> BTreeSet<NodePath> {
    let manifest = root.text(&NodePath::fixed(MANIFEST));
    let Some(manifest) = manifest.filter(|text| text.contains("`nodeup render --out`")) else { return BTreeSet::new() };
    let stored = manifest.lines().filter(|line| line.split(' ').next() == Some(STORED));
    let paths = stored.filter_map(|line| line[line.find('/')?..].parse().ok()).map(|path| place_in_tree(&path));
    paths.chain([MANIFEST, ATTRIBUTES].map(NodePath::fixed)).collect()
}

fn walk(root: &Root, directory: &NodePath, paths: &mut BTreeSet<NodePath>) -> Result<(), Failure> {
    for path in root.list(directory).into_iter().filter(|path| !matches!(path.name(), ".git" | ".DS_Store")) {
        if root.inspect(&path)? == Some(Found::Directory) { walk(root, &path, paths)? } else { _ = paths.insert(path) }
    }
    Ok(())
}
