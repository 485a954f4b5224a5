//! Volumes and images.

use nodeup_plan::{Mount, MountSource, Source};
use nodeup_render::settings::{self, ImageSource};
use nodeup_types::Located;

use crate::document::{Image, Volume};
use crate::findings::Findings;
use crate::source::Content;

pub(super) fn volume(
    Located { value: volume, origin }: Located<Volume>,
    problems: &mut Findings,
) -> Option<Located<Mount>> {
    let device = volume.device.required("device", &origin, "name the disk, such as /dev/disk/by-id/…", problems);
    let path = volume.path.required("path", &origin, "say where to mount it", problems);
    let source = MountSource::Device {
        device: device?.value,
        filesystem: volume.filesystem.value().unwrap_or("ext4".into()),
        format_options: volume.format_options.or_default(),
    };
    Some(Located { value: Mount { path: path?.value, source, options: volume.options.or_default() }, origin })
}

pub(super) fn image(
    Located { value: image, origin }: Located<Image>,
    problems: &mut Findings,
) -> Option<settings::Image> {
    image.archive.refuse_beside("name", &image.name, problems);
    let source = if image.archive.is_absent() {
        image.name.required("name", &origin, "add it, or an `archive`", problems)?.map(ImageSource::Registry)
    } else {
        let Located { value, origin } = image.archive.located()?;
        let value = match value {
            Content::Local(Source::File(path)) => ImageSource::File(path),
            Content::Fetched(download) => ImageSource::Urls(download),
            _ => {
                let remedy = "write {file: PATH}, or {urls: […], sha256: …}";
                problems.error(&origin, "an image archive is a file on the node, or a download", remedy);
                return None;
            }
        };
        Located { value, origin }
    };
    Some(settings::Image { source, is_pinned: image.pinned.or_default() })
}
