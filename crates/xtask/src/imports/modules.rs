//! Parses a crate into its modules: the names that each one has, and the paths that it uses.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, Ident, Item, ItemMod, Lit, Meta, UseTree, Visibility};

/// An index into the list that [`load`] returns.
pub(super) type ModuleId = usize;

pub(super) const ROOT: ModuleId = 0;

#[derive(Default)]
pub(super) struct Module {
    /// An inline module has its parent's file.
    pub(super) file: PathBuf,
    pub(super) parent: Option<ModuleId>,
    pub(super) bindings: Vec<Binding>,
    /// The paths in its code and in its private `use` lines, such as `super::disk::create`.
    pub(super) used: BTreeSet<String>,
}

pub(super) struct Binding {
    /// `*` for a glob.
    pub(super) name: String,
    pub(super) meaning: Meaning,
    /// Whether it has any form of `pub`.
    pub(super) is_public: bool,
}

pub(super) enum Meaning {
    /// The module defines it.
    Item,
    Module(ModuleId),
    /// A `use` line brings it in from this path.
    Use(String),
}

/// Reads the crate that starts at the file `root`.
pub(super) fn load(root: &Path) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    add_file(&mut modules, None, root, &root.with_file_name(""))?;
    Ok(modules)
}

/// `directory` is where the files of its child modules are.
fn add_file(modules: &mut Vec<Module>, parent: Option<ModuleId>, file: &Path, directory: &Path) -> Result<ModuleId> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let parsed = syn::parse_file(&text).with_context(|| format!("cannot parse {}", file.display()))?;
    let items = if is_test_only(&parsed.attrs) { &[][..] } else { &parsed.items };
    add_module(modules, Module { file: file.into(), parent, ..Module::default() }, items, directory)
}

fn add_module(modules: &mut Vec<Module>, module: Module, items: &[Item], directory: &Path) -> Result<ModuleId> {
    let id = modules.len();
    modules.push(module);
    for item in items {
        let (attributes, declared) = declaration(item);
        if is_test_only(attributes) {
            continue;
        }
        let meaning = if let Item::Mod(child) = item {
            Meaning::Module(add_child(modules, id, child, directory)?)
        } else {
            PathCollector { module: &mut modules[id], variables: BTreeSet::new() }.visit_item(item);
            Meaning::Item
        };
        if let Some((name, visibility)) = declared {
            modules[id].bindings.push(Binding { name: name.to_string(), meaning, is_public: is_public(visibility) });
        }
    }
    Ok(id)
}

fn add_child(modules: &mut Vec<Module>, parent: ModuleId, child: &ItemMod, directory: &Path) -> Result<ModuleId> {
    let (parent_file, directory) = (modules[parent].file.clone(), directory.join(child.ident.unraw().to_string()));
    if let Some((_, items)) = &child.content {
        let module = Module { file: parent_file, parent: Some(parent), ..Module::default() };
        return add_module(modules, module, items, &directory);
    }
    if let Some(path) = child.attrs.iter().find_map(path_attribute) {
        let file = parent_file.with_file_name(path);
        return add_file(modules, Some(parent), &file, &file.with_file_name(""));
    }
    let file =
        if directory.join("mod.rs").exists() { directory.join("mod.rs") } else { directory.with_extension("rs") };
    add_file(modules, Some(parent), &file, &directory)
}

/// An item's attributes, and the name that it declares.
fn declaration(item: &Item) -> (&[Attribute], Option<(&Ident, &Visibility)>) {
    match item {
        Item::Const(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Enum(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Fn(item) => (&item.attrs, Some((&item.sig.ident, &item.vis))),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref().map(|name| (name, &Visibility::Inherited))),
        Item::Mod(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Static(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Struct(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Trait(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Type(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Union(item) => (&item.attrs, Some((&item.ident, &item.vis))),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

/// Whether there is `cfg(test)` or `cfg(all(test, …))` among the attributes.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).any(|attribute| {
        let Meta::List(list) = &attribute.meta else { return false };
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

fn path_attribute(attribute: &Attribute) -> Option<String> {
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) if attribute.path().is_ident("path") => Some(path.value()),
        _ => None,
    }
}

/// Adds the `use` lines and the paths of one item to its module. A `use` in a function counts for the whole module.
struct PathCollector<'a> {
    module: &'a mut Module,
    /// The local variables of the current function. They hide items of the same name.
    variables: BTreeSet<String>,
}

impl PathCollector<'_> {
    fn add_path(&mut self, path: String) {
        if !self.variables.contains(&path) {
            self.module.used.insert(path);
        }
    }

    fn add_use(&mut self, prefix: &str, tree: &UseTree, is_public: bool) {
        let (name, last_segment) = match tree {
            UseTree::Path(path) => return self.add_use(&format!("{prefix}{}::", path.ident), &path.tree, is_public),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree, is_public)),
            UseTree::Name(leaf) if leaf.ident == "self" => {
                (prefix.rsplit("::").nth(1).unwrap_or_default().to_owned(), "self".to_owned())
            }
            UseTree::Name(leaf) => (leaf.ident.to_string(), leaf.ident.to_string()),
            UseTree::Rename(leaf) => (leaf.rename.to_string(), leaf.ident.to_string()),
            UseTree::Glob(_) => ("*".to_owned(), "self".to_owned()),
        };
        let path = format!("{prefix}{last_segment}");
        if !is_public {
            self.module.used.insert(path.clone());
        }
        self.module.bindings.push(Binding { name, meaning: Meaning::Use(path), is_public });
    }

    /// Finds paths in the arguments of a macro or an attribute, which need not be valid Rust. A single word counts
    /// only if it is called or starts with a capital, since any other may be a field or a variable.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is_punctuation = |index: usize, wanted: char| matches!(tokens.get(index), Some(TokenTree::Punct(found)) if found.as_char() == wanted);
        let mut next = 0;
        while let Some(token) = tokens.get(next) {
            let is_member = next > 0 && is_punctuation(next - 1, '.') && !(next > 1 && is_punctuation(next - 2, '.'));
            next += 1;
            match token {
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Ident(first) if !is_member => {
                    let mut path = first.to_string();
                    while is_punctuation(next, ':')
                        && is_punctuation(next + 1, ':')
                        && let Some(TokenTree::Ident(segment)) = tokens.get(next + 2)
                    {
                        path = format!("{path}::{segment}");
                        next += 3;
                    }
                    let is_called = matches!(tokens.get(next), Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
                    if is_called || path.contains("::") || path.starts_with(char::is_uppercase) {
                        self.add_path(path);
                    }
                }
                _ => {}
            }
        }
    }
}

impl<'ast> Visit<'ast> for PathCollector<'_> {
    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        let prefix = if item.leading_colon.is_some() { "::" } else { "" };
        self.add_use(prefix, &item.tree, is_public(&item.vis));
    }

    fn visit_impl_item_fn(&mut self, function: &'ast syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            let outer = std::mem::take(&mut self.variables);
            visit::visit_impl_item_fn(self, function);
            self.variables = outer;
        }
    }

    fn visit_pat_ident(&mut self, pattern: &'ast syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        if path.leading_colon.is_none() {
            self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Vec<_>>().join("::"));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        // A macro with a plain name, such as `write!`, must not be taken for a function of that name.
        if call.path.get_ident().is_none() {
            self.visit_path(&call.path);
        }
        self.add_tokens(call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &'ast Attribute) {
        if let Meta::List(list) = &attribute.meta
            && !list.path.is_ident("derive")
        {
            self.add_tokens(list.tokens.clone());
        }
    }
}
