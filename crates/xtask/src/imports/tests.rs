use std::fs;

use super::describe_circle;

/// The circle in a crate that has these files.
fn circle(files: &[(&str, &str)]) -> Option<String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = directory.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    describe_circle(directory.path(), &directory.path().join("lib.rs")).unwrap()
}

/// Whether `a.rs` with this code imports `b.rs`, which imports `a.rs`.
fn imports_b(code: &str) -> bool {
    circle(&[
        ("lib.rs", "mod a; mod b; mod all; pub use b::{B as Renamed, run};"),
        ("a.rs", &format!("pub struct A; {code}")),
        ("b.rs", "pub enum B { One(crate::a::A) } pub fn run() {} struct Hidden;"),
        ("all.rs", "pub use crate::b::*; pub use crate::a::*;"),
    ])
    .is_some()
}

#[test]
fn every_way_to_use_a_name_is_an_import() {
    for code in [
        "use crate::b::B;",
        "use super::{b::{run as _}};",
        "use crate::b::B::*;",
        "use crate::Renamed;",
        "use crate::all::B;",
        "use crate::b::{self}; fn f() { b::run() }",
        "use crate::b as other; fn f(_: Vec<other::B>) {}",
        "use super::*; fn f() { run() }",
        "use crate::all::*; fn f(_: B) {}",
        "pub use crate::b::B; fn f(_: self::B) {}",
        "fn f() { use crate::b::run; }",
        "fn f() { let _ = super::b::B::One; }",
        "fn f() { println!(\"{:?}\", [crate::b::run()]) }",
        "use super::*; fn f() { vec![0..run()]; }",
        "macro_rules! m { () => { $crate::b::run() } }",
        "#[error(\"{}\", crate::b::run())] struct E;",
        "mod inline { use super::super::b::B; }",
        "#[cfg(not(test))] use crate::b::B;",
    ] {
        assert!(imports_b(code), "{code}");
    }
}

#[test]
fn re_exports_tests_and_other_things_of_the_same_name_are_no_imports() {
    for code in [
        "",
        "pub use crate::b::B;",
        "pub(crate) use crate::b::*;",
        "#[cfg(test)] mod tests { use crate::b::B; }",
        "#[cfg(all(test, unix))] use crate::b::B;",
        "impl A { #[cfg(test)] fn f() { crate::b::run() } }",
        "/// See [`crate::b::B`].\nconst TEXT: &str = \"crate::b::B\";",
        "use other::b::B; fn f(_: ::b::B) {}",
        "use super::*; fn f(run: u8) -> u8 { run }",
        "use super::*; fn f(a: A) { dbg!(a.run()); }",
        "use crate::b::*; struct B; fn f(_: B, _: Hidden) {}",
        "use crate::all::*; fn f(_: Unknown) {}",
    ] {
        assert!(!imports_b(code), "{code}");
    }
}

#[test]
fn a_child_that_takes_a_type_from_the_parent_that_calls_it_is_a_circle() {
    let files = |parent| {
        [("lib.rs", "mod run;"), ("run/mod.rs", parent), ("run/step.rs", "use super::Options; pub fn step() {}")]
    };
    assert_eq!(circle(&files("mod step; pub use step::step; struct Options;")), None);
    assert_eq!(
        circle(&files("mod step; pub use step::step; struct Options; fn run() { step() }")).unwrap(),
        "run/mod.rs uses step from run/step.rs\nrun/step.rs uses super::Options from run/mod.rs\n"
    );
}

#[test]
fn the_shortest_of_several_circles_is_shown() {
    let shown = circle(&[
        ("lib.rs", "mod a; mod b; #[path = \"elsewhere.rs\"] mod c;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "mod d; pub struct B(crate::c::C, d::D);"),
        ("b/d.rs", "pub struct D(crate::a::A);"),
        ("elsewhere.rs", "pub struct C(crate::b::B);"),
    ]);
    assert_eq!(shown.unwrap(), "b.rs uses crate::c::C from elsewhere.rs\nelsewhere.rs uses crate::b::B from b.rs\n");
}
