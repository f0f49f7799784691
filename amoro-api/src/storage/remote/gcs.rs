use std::sync::Arc;

use object_store::ObjectStore;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::Options;
use super::cloud::{
    client_options, endpoint, first_of, fixed, header_safe, misconfigured, retries, variable,
};
use crate::{Location, Properties, Result};

pub(super) fn open(
    location: &Location,
    bucket: &str,
    options: &Options,
) -> Result<Arc<dyn ObjectStore>> {
    let token = |layer: &Properties| {
        let token = first_of(layer, &["gcs.oauth2.token"]);
        token
            .map(|token| Ok(GcpCredential { bearer: header_safe("the token", token)? }))
            .transpose()
    };
    let mut builder =
        match (options.credentials(location, token)?, options.get(&["gcs.credentials-json"])) {
            (Some(credentials), _) => {
                GoogleCloudStorageBuilder::new().with_credentials(credentials)
            }
            (None, Some(json)) => GoogleCloudStorageBuilder::new().with_service_account_key(json),
            (None, None) => GoogleCloudStorageBuilder::from_env(),
        };
    let emulator = variable(&["STORAGE_EMULATOR_HOST"]);
    let no_auth = options.get(&["gcs.no-auth"]).map(|flag| flag.eq_ignore_ascii_case("true"));
    if no_auth.unwrap_or(emulator.is_some()) {
        // The client's writes ignore the first, and would ask the machine's metadata service for a token.
        let none = fixed(GcpCredential { bearer: "none".into() });
        builder = builder.with_skip_signature(true).with_credentials(none);
    }
    if let Some(url) = options.get(&["gcs.service.host"]).or(emulator) {
        builder = builder.with_base_url(&endpoint(url)?);
    }
    let builder = builder
        .with_bucket_name(bucket)
        .with_client_options(client_options())
        .with_retry(retries());
    Ok(Arc::new(builder.build().map_err(misconfigured)?))
}
