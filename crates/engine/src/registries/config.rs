//! What containerd's config says of images.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_host::images::Login;
use nodeup_plan::ContainerdConfig;
use nodeup_render::parts::full_image_name;
use nodeup_types::Secret;

use crate::Context;

pub struct ImageConfig(ContainerdConfig);

impl ImageConfig {
    pub fn read(context: &Context<'_>) -> Self {
        Self(ContainerdConfig::read(&context.planned(), Vec::new()))
    }

    pub fn sandbox_image(&self) -> Option<String> {
        full_image_name(self.text(&["pinned_images", "sandbox"]).or_else(|| self.text(&["sandbox_image"]))?).ok()
    }

    pub fn login(&self, host: &str) -> Option<Login> {
        let part = |name| self.text(&["registry", "configs", host, "auth", name]);
        let encoded = part("auth").and_then(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
        let (name, password) = part("username").zip(part("password")).or_else(|| encoded.as_ref()?.split_once(':'))?;
        Some(Login { username: name.into(), password: Secret::new(password), host: None })
    }

    fn text(&self, key: &[&str]) -> Option<&str> {
        self.0.plugin(key)?.as_str()
    }
}
