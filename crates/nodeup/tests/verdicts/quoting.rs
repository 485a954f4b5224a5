//! Checks quoted text against the real systemd and shell that read it.

use nodeup_render::quote::{environment_line, exec_argument, expanding_exec_argument, shell_word};
use nodeup_testbed::Node;

const WORDS: &str = r#"; \; $A ${A} $$ $ %n %% % %F " ' \ \\ \n \x41 `a` $(a) #a ;a a=b * ~ -a ü 🦀 "a" 'a'"#;
const SPACED: [&str; 12] = [
    "",
    " ",
    " a ",
    "a\tb",
    "a\nb",
    "a\n",
    "\n#a\n;b",
    "a\\\nb",
    "a\r\nb",
    "\u{1}\u{7f}",
    "\u{feff}\u{2028}",
    "\u{ffff}",
];

pub(crate) fn arrives_byte_for_byte(node: &Node) {
    let ascii: String = (' '..='~').collect();
    let texts: Vec<&str> = WORDS.split(' ').chain(SPACED).chain([ascii.as_str()]).collect();
    let inert: Vec<&str> = texts.iter().copied().filter(|text| !text.contains(['$', '%'])).collect();
    let lines = texts.iter().enumerate().map(|(index, text)| (index, environment_line(&format!("V{index}"), text)));
    let (indices, lines): (Vec<usize>, String) = lines.filter_map(|(index, line)| Some((index, line.ok()?))).unzip();
    assert_eq!(indices.len(), texts.len() - 3, "only the control characters and the noncharacter are refused");

    let joined = |texts: &[&str], quote: fn(&str) -> String, between| {
        texts.iter().map(|text| quote(text)).collect::<Vec<_>>().join(between)
    };
    let unit = format!(
        "[Service]\nType=oneshot\nEnvironmentFile=/tmp/quoting.env\n\
         ExecStart=/tmp/record /tmp/exact {}\nExecStart=/tmp/record /tmp/expanding %n {}\n",
        joined(&texts, exec_argument, " \\\n  "),
        joined(&inert, expanding_exec_argument, " \\\n  "),
    );
    let record = "#!/bin/sh\nfile=$1\nshift\nprintf '%s\\0' \"$@\" >\"$file\"\ncat /proc/$$/environ >/tmp/environ\n";
    node.write("/tmp/record", record, 0o755).unwrap();
    node.write("/tmp/quoting.env", lines, 0o644).unwrap();
    node.write("/run/systemd/system/quoting.service", unit, 0o644).unwrap();
    node.sh("systemctl start quoting.service").unwrap();

    let recorded = |path| node.read(path).unwrap().split_terminator('\0').map(str::to_owned).collect::<Vec<_>>();
    assert_eq!(recorded("/tmp/exact"), texts);
    assert_eq!(recorded("/tmp/expanding"), [&["quoting.service"], &inert[..]].concat());
    let environment = recorded("/tmp/environ");
    for variable in indices.into_iter().map(|index| format!("V{index}={}", texts[index])) {
        assert!(environment.contains(&variable), "{variable:?} is not in {environment:?}");
    }
    node.sh(&format!("/tmp/record /tmp/shell {}", joined(&texts, shell_word, " "))).unwrap();
    assert_eq!(recorded("/tmp/shell"), texts);
}
