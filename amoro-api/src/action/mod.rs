mod cleanup;
mod optimize;

use serde::{Deserialize, Serialize};

use crate::Properties;

pub use cleanup::{
    CreateTags, ExpireData, ExpireSnapshots, RemoveDanglingDeletes, RemoveOrphans, RewriteManifests,
};
pub use optimize::{Optimize, OptimizeMode, Order};

/// A kind of maintenance, with its options.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Compacts files, and may sort their rows.
    Optimize(Optimize),
    /// Drops old snapshots, and the files that only they need.
    ExpireSnapshots(ExpireSnapshots),
    /// Deletes files that nothing names.
    RemoveOrphans(RemoveOrphans),
    /// Drops delete files that apply to no rows.
    RemoveDanglingDeletes(RemoveDanglingDeletes),
    /// Merges the lists of files.
    RewriteManifests(RewriteManifests),
    /// Drops rows by their age.
    ExpireData(ExpireData),
    /// Makes the tags that are due.
    CreateTags(CreateTags),
    /// A format's own.
    Custom(CustomAction),
}

/// An action that only some format knows. That format refuses an option that it does not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct CustomAction {
    /// As the format's [capabilities](crate::Capabilities::actions) list it.
    pub name: String,
    /// They are stored in the plan, so they must hold no secrets.
    #[serde(default)]
    pub options: Properties,
}

impl CustomAction {
    /// With no options.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Properties::new() }
    }

    /// Adds to [`options`](Self::options).
    pub fn with_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.insert(key.into(), value.into());
        self
    }
}

impl From<CustomAction> for Action {
    fn from(action: CustomAction) -> Self {
        Self::Custom(action)
    }
}

impl Action {
    /// The name that [`Capabilities::actions`](crate::Capabilities::actions) lists.
    pub fn name(&self) -> &str {
        match self {
            Self::Optimize(_) => "optimize",
            Self::ExpireSnapshots(_) => "expire-snapshots",
            Self::RemoveOrphans(_) => "remove-orphans",
            Self::RemoveDanglingDeletes(_) => "remove-dangling-deletes",
            Self::RewriteManifests(_) => "rewrite-manifests",
            Self::ExpireData(_) => "expire-data",
            Self::CreateTags(_) => "create-tags",
            Self::Custom(custom) => &custom.name,
        }
    }
}

macro_rules! actions_from_options {
    ($($options:ident),*) => {$(
        impl From<$options> for Action {
            fn from(options: $options) -> Self {
                Self::$options(options)
            }
        }
    )*};
}

actions_from_options!(
    Optimize,
    ExpireSnapshots,
    RemoveOrphans,
    RemoveDanglingDeletes,
    RewriteManifests,
    ExpireData,
    CreateTags
);
