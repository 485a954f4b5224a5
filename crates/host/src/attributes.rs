//! A file's extended attributes, which hold its capabilities, its ACL and its label among others.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nodeup_types::{Blob, NodePath};

use crate::{Error, Root, cannot};

/// The value of each attribute, by its name.
pub type Attributes = BTreeMap<Blob, Blob>;

impl Root {
    pub fn attributes(&self, path: &NodePath) -> Result<Attributes, Error> {
        let real_path = self.locate_entry(path)?;
        let read = || -> io::Result<Attributes> {
            let mut attributes = Attributes::new();
            for name in xattr::list(&real_path)? {
                attributes
                    .extend(xattr::get(&real_path, &name)?.map(|value| (Blob(name.as_bytes().into()), Blob(value))));
            }
            Ok(attributes)
        };
        match read() {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Attributes::new()),
            attributes => attributes.map_err(cannot("read the attributes of", path)),
        }
    }
}

pub(crate) fn set(real_path: &Path, attributes: &Attributes) -> io::Result<()> {
    attributes.iter().try_for_each(|(name, value)| xattr::set(real_path, OsStr::from_bytes(&name.0), &value.0))
}
