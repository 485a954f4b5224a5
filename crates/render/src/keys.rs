//! Declares a setting together with its key, so that a dialect can read it with no code of its own.

/// A dialect's list of keys. It implements this for each type of setting that it can read.
pub trait KeyList<'a, T> {
    fn add(&mut self, name: &'static str, description: &'static str, setting: &'a mut T);
}

/// Declares a struct of settings. A dialect has to work out its `pub` fields. Each line of `keys` is one more field,
/// which is its key's value as written, or else the default of its type.
macro_rules! settings {
    ($name:ident {
        $($(#[$attribute:meta])* pub $field:ident: $type:ty,)*
        keys { $($(#[doc = $doc:literal])+ $key:literal $plain_field:ident: $plain_type:ty,)+ }
    }) => {
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
            $($(#[doc = $doc])+ pub $plain_field: $plain_type,)+
        }

        impl $name {
            pub fn list_keys<'a, L>(&'a mut self, list: &mut L) where $(L: $crate::KeyList<'a, $plain_type>,)+ {
                $(list.add($key, concat!($($doc),+), &mut self.$plain_field);)+
            }
        }
    };
}
pub(crate) use settings;
