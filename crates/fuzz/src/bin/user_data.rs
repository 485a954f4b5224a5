//! Any user data gives a plan or an error, and its merged NodeConfig is read back as the same one.
#![no_main]

use nodeup_config::Input;
use nodeup_eks::{Config, Layers, image_facts};

libfuzzer_sys::fuzz_target!(|user_data: &[u8]| {
    let Some(config) = read(user_data) else { return };
    let (plan, diagnostics) = config.render(&image_facts());
    assert_eq!(plan.is_none(), diagnostics.errors > 0);
    if plan.is_some() {
        let merged = config.to_json();
        assert_eq!(read(merged.to_string().as_bytes()).map(|reread| reread.to_json()), Some(merged));
    }
});

fn read(bytes: &[u8]) -> Option<Config> {
    let mut layers = Layers::default();
    layers.add_user_data(Input { name: "user data".into(), bytes: bytes.into() }).ok()?;
    Some(Config::read(&layers))
}
