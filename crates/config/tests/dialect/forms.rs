//! A config as people save it gives the same plan as a clean one, or a message that names the cause.

use super::*;

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let (first, second) = FULL.split_at(FULL.find("hooks:").unwrap());
    let forms: [(&str, Vec<u8>); 13] = [
        ("CRLF", FULL.replace('\n', "\r\n").into()),
        ("CR", FULL.replace('\n', "\r").into()),
        ("BOM", format!("\u{feff}{FULL}").into()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&windows, u16::to_be_bytes)),
        ("gzip", gzip(FULL.as_bytes())),
        ("gzip of UTF-16", gzip(&utf16(&windows, u16::to_le_bytes))),
        ("gzip members", [gzip(first.as_bytes()), gzip(second.as_bytes())].concat()),
        ("markers", format!("%YAML 1.1\n---\n{FULL}...\n").into()),
        ("empty documents", format!("---\n# nothing\n---\n{FULL}---\n").into()),
        ("joined with cat", format!("\u{feff}{first}\u{feff}---\n{second}").into()),
        ("no last line end", FULL.trim_end().into()),
        ("indented, as in a heredoc", FULL.lines().map(|line| format!("    {line}\n")).collect::<String>().into()),
    ];
    for (name, bytes) in forms {
        assert_eq!(plan(&[bytes]), plan(&[FULL]), "{name}");
    }
}

#[test]
fn json_is_read_on_one_line_or_indented_with_tabs() {
    let value: serde_json::Value = serde_saphyr::from_str(FULL).unwrap();
    let escaped = value.to_string().replace('🙂', r"\ud83d\ude42").replace('/', r"\/");
    for json in [value.to_string(), format!("{value:#}"), format!("{value:#}").replace("  ", "\t"), escaped] {
        assert_eq!(plan(&[&json]), plan(&[FULL]), "{json}");
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for (clean, others) in [
        ("kubelet: {version: 1.34.3}", &["kubelet: {version: v1.34.3}", "kubelet: {version: !!str '1.34.3'}"][..]),
        (
            "files: [{path: /a, content: '1', mode: '0640'}]",
            &[
                "files: [{path: /a, content: 1, mode: 0640}]",
                "files: [{path: /a, content: 1, mode: 0o640}]",
                "files: [{path: /a, content: {base64: MQ==}, mode: '640'}]",
            ],
        ),
        ("{}", &["node:\nhooks:\nfiles: []\nsysctls: {}\ncontainerd:\n  registryMirrors:\nwait: ~\ntrust:", "kind:"]),
        ("node: {labels: {a: '1.10', b: 'no', c: '007', '1': ''}}", &["node: {labels: {a: 1.10, b: no, c: 007, 1: }}"]),
        ("wait: {ready: true}", &["wait: {ready: yes}", "wait: {ready: On}", "wait: {ready: 'true'}"]),
        (
            "files: [{path: /a, content: x, group: adm}, {path: /b, content: x, group: adm}]",
            &[
                "files: [&file {path: /a, content: x, group: adm}, {<<: *file, path: /b}]",
                "files: [{path: /a, content: &text x, group: adm}, {path: /b, content: *text, group: adm}]",
            ],
        ),
    ] {
        for other in others {
            assert_eq!(plan(&[MINIMAL, other]), plan(&[MINIMAL, clean]), "{other}");
        }
    }
}

#[test]
fn what_is_ambiguous_gets_a_message_that_names_the_cause() {
    for (layer, message) in [
        ("kubelet:\n  version: 1.30", "2:12: kubelet.version: `1.30` has no patch number"),
        (
            "files: [{path: /a, content: x, mode: 644}]",
            "1:38: files[0].mode: 644 is ambiguous: YAML reads it as decimal, not octal; write \"0644\"",
        ),
        ("node:\n  role: a\n  role: b", "3:3: the key `role` is repeated; it is also on line 2"),
        ("node:\n\trole: a", "2:2: this line is indented with a tab"),
        ("node:\n\u{a0}\u{a0}role: a", "2:1: a no-break space stands for a space"),
        ("kind:\u{a0}NodeConfig\nnode:", "2:5: a no-break space stands for a space"),
        ("```yaml\nnode:\n```", "1:1: this is a Markdown code fence"),
        ("// ours\n{\"node\": {}}", "2:8: `//` starts no comment"),
        ("node: {role: {{ role }}}", "1:15: a key is text, but this is a map; quote a value that starts with `{{`"),
        ("node: {role: !Ref Role}", "1:19: nodeup reads no YAML tags"),
        ("node: {role: *role}", "1:14: this is not valid YAML"),
        ("wait: {timeout: 300}", "1:17: wait.timeout: `300` is not a duration"),
        ("#!/bin/sh\necho", "2:1: a config is a map, but this is text"),
        ("apiVersion: v1\nkind: Pod\nspec: {}", "1:13: apiVersion: this nodeup reads only nodeup/v1"),
    ] {
        assert_messages(&[MINIMAL, layer], &[&format!("1.yaml:{message}")]);
    }
}

#[test]
fn what_is_no_text_is_named_as_such() {
    assert_messages(&[b"a: b\nc: \xfc\n"], &["0.yaml:1:1: line 2 is not UTF-8 or UTF-16 text"]);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let message = "0.yaml:1:1: line 1 has a NUL, as a binary file or UTF-16 without a byte-order mark has";
        assert_messages(&[utf16(FULL, unit)], &[message]);
    }
    assert_messages(&[&utf16("\u{feff}a: b\nc: d", u16::to_le_bytes)[..19]], &["0.yaml:1:1: line 2 is not UTF-8"]);
    assert_messages(&[&gzip(FULL.as_bytes())[..50]], &["0.yaml:1:1: the gzip data is damaged"]);
    assert_messages(&["# nothing\n"], &["0.yaml:1:1: the config is empty"]);
}
