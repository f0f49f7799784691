//! The built-in stores that are not local, made from Iceberg's property names and the environment.

#[cfg(feature = "s3")]
pub mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
#[cfg(feature = "gcs")]
mod gcs;

use std::sync::Arc;

use object_store::ObjectStore;

use super::{CredentialVendor, Location};
use crate::internal::did_you_mean;
use crate::{Error, Properties, Result};

pub(super) const FAMILIES: &[&str] = &["s3.", "client.", "gcs.", "adls.", "hadoop."];

/// Those that are read. `hadoop.` and the per-account Azure keys take any ending.
const OPTIONS: &[&str] = &[
    "client.access-key-id",
    "client.profile-name",
    "client.region",
    "client.secret-access-key",
    "client.session-token",
    "s3.access-key-id",
    "s3.anonymous",
    "s3.endpoint",
    "s3.force-virtual-addressing",
    "s3.path-style-access",
    "s3.profile-name",
    "s3.region",
    "s3.secret-access-key",
    "s3.session-token",
    "s3.sse.key",
    "s3.sse.type",
    "gcs.credentials-json",
    "gcs.no-auth",
    "gcs.oauth2.token",
    "gcs.project-id",
    "gcs.service.host",
    "adls.account-key",
    "adls.account-name",
    "adls.auth.shared-key.account.key",
    "adls.auth.shared-key.account.name",
    "adls.client-id",
    "adls.client-secret",
    "adls.connection-string",
    "adls.sas-token",
    "adls.tenant-id",
    "adls.token",
];

pub(super) fn check_option(key: &str) -> Result<()> {
    let open_ended = ["hadoop.", "adls.sas-token.", "adls.connection-string."];
    if OPTIONS.contains(&key) || open_ended.iter().any(|start| key.starts_with(start)) {
        return Ok(());
    }
    Err(Error::invalid(format!("unknown storage option `{key}`{}", did_you_mean(key, OPTIONS))))
}

// Which parts are read depends on the stores in the build.
#[allow(dead_code)]
pub(super) struct Options {
    /// The vended ones, the catalog's and the context's.
    pub layers: [Properties; 3],
    pub vendor: Option<Arc<dyn CredentialVendor>>,
}

pub(super) fn open(location: &Location, options: Options) -> Result<Arc<dyn ObjectStore>> {
    let root = location.root();
    let (scheme, authority) = root.split_once("://").unwrap_or_default();
    if !authority.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:$[]".contains(c)) {
        return Err(Error::invalid(format!("`{authority}` is not the name of a bucket or a host")));
    }
    let left_out = |feature: &str| {
        Err(Error::unsupported(format!("this build lacks the cargo feature `{feature}`")))
    };
    #[allow(unreachable_patterns)]
    let store = match scheme {
        #[cfg(feature = "s3")]
        "s3" => aws::open(location, authority, &options),
        #[cfg(feature = "gcs")]
        "gs" | "gcs" => gcs::open(location, authority, &options),
        #[cfg(feature = "azure")]
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => azure::open(location, authority, &options),
        #[cfg(feature = "hdfs")]
        "hdfs" | "viewfs" => hdfs(root, &options),
        "s3" => left_out("s3"),
        "gs" | "gcs" => left_out("gcs"),
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" => left_out("azure"),
        "hdfs" | "viewfs" => left_out("hdfs"),
        _ => Err(Error::unsupported("no store for this scheme is built in, and none was given")),
    };
    drop(options);
    store.map_err(|error: Error| error.context(format!("cannot reach {root}")))
}

#[cfg(feature = "hdfs")]
fn hdfs(root: &str, options: &Options) -> Result<Arc<dyn ObjectStore>> {
    let layers = options.layers.iter().rev().flatten();
    let config = layers.filter_map(|(key, value)| Some((key.strip_prefix("hadoop.")?, value)));
    let mut builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new().with_config(config);
    // With no host, the client takes `fs.defaultFS`.
    if !root.ends_with("://") {
        builder = builder.with_url(root);
    }
    let store = builder.build().map_err(|e| Error::invalid("HDFS is not set up").with_source(e))?;
    Ok(Arc::new(store))
}
