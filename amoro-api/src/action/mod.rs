mod cleanup;
mod optimize;

use serde::{Deserialize, Serialize};

pub use cleanup::{
    CreateTags, ExpireData, ExpireSnapshots, RemoveDanglingDeletes, RemoveOrphans, RewriteManifests,
};
pub use optimize::{Optimize, OptimizeMode, Order};

/// A kind of maintenance, with its options.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Action {
    Optimize(Optimize),
    ExpireSnapshots(ExpireSnapshots),
    RemoveOrphans(RemoveOrphans),
    RemoveDanglingDeletes(RemoveDanglingDeletes),
    RewriteManifests(RewriteManifests),
    ExpireData(ExpireData),
    CreateTags(CreateTags),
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
