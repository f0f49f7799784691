//! The declaration of a format's properties, and the check of those that are to be stored.

use crate::{Properties, Property, Result};

/// Declares each `NAME = property;` as a constant, and `PROPERTIES` as the list of them all.
#[doc(hidden)]
#[macro_export]
macro_rules! __declare_properties {
    ($($name:ident = $property:expr;)*) => {
        $(pub(crate) const $name: $crate::Property = $property;)*
        pub(crate) const PROPERTIES: &[$crate::Property] = &[$($name),*];
    };
}

pub use __declare_properties as declare;

/// Checks the values of the `known` properties, and spells them as other engines need them.
///
/// Any other key may be for another engine and stays as it is, unless `is_slip` says that it can
/// only be a mistake.
pub fn normalize(
    known: &[Property],
    properties: &Properties,
    is_slip: impl Fn(&str) -> bool,
) -> Result<Properties> {
    let normalize = |(key, value): (&String, &String)| match Property::find(known, key) {
        Ok(property) => Ok((key.clone(), property.normalize(value)?)),
        Err(error) if is_slip(key) => Err(error),
        Err(_) => Ok((key.clone(), value.clone())),
    };
    properties.iter().map(normalize).collect()
}

/// Whether a key is meant as one of `self-optimizing.*`, however it is spelled.
pub fn is_about_optimizing(key: &str) -> bool {
    key.starts_with("self") && key.contains("optimi")
}
