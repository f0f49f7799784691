//! What the clients of S3, GCS and Azure share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::{ClientOptions, CredentialProvider, RetryConfig};

use super::Options;
use crate::storage::failure::redacted;
use crate::{CredentialVendor, Error, ErrorKind, Location, Properties, Result};

pub(super) type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

pub(super) fn first_of(options: &Properties, keys: &[&str]) -> Option<String> {
    let values = keys.iter().filter_map(|key| options.get(*key));
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

pub(super) fn variable(names: &[&str]) -> Option<String> {
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

impl Options {
    pub(super) fn get(&self, keys: &[&str]) -> Option<String> {
        self.layers.iter().find_map(|layer| first_of(layer, keys))
    }

    /// The credential of the first layer that has one. A vended one is renewed as it is used.
    pub(super) fn credentials<T: fmt::Debug + Send + Sync + 'static>(
        &self,
        location: &Location,
        read: impl Fn(&Properties) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Option<Provider<T>>> {
        if let (Some(vendor), Some(_)) = (self.vendor.clone(), read(&self.layers[0])?) {
            let (location, read) = (location.clone(), Box::new(read));
            return Ok(Some(Arc::new(Vended { vendor, location, read })));
        }
        let found = self.layers.iter().find_map(|layer| read(layer).transpose()).transpose()?;
        Ok(found.map(fixed))
    }
}

pub(super) fn fixed<T: fmt::Debug + Send + Sync + 'static>(credential: T) -> Provider<T> {
    Arc::new(object_store::StaticCredentialProvider::new(credential))
}

type Reader<T> = Box<dyn Fn(&Properties) -> Result<Option<T>> + Send + Sync>;

struct Vended<T> {
    vendor: Arc<dyn CredentialVendor>,
    location: Location,
    read: Reader<T>,
}

impl<T> fmt::Debug for Vended<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vended")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Vended<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let current = async {
            self.vendor.refresh().await?;
            (self.read)(&self.vendor.options(&self.location).1)?.ok_or_else(|| {
                Error::new(ErrorKind::Denied, "the catalog has stopped handing out credentials")
            })
        };
        let failed = |e: Error| object_store::Error::Generic { store: "catalog", source: e.into() };
        current.await.map(Arc::new).map_err(failed)
    }
}

/// The clients panic on a value that a header cannot hold.
pub(super) fn header_safe(name: &str, value: String) -> Result<String> {
    match value.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(value),
        false => Err(Error::invalid(format!("{name} holds a space or an unusual character"))),
    }
}

/// The URL without a final slash.
pub(super) fn endpoint(url: String) -> Result<String> {
    let parsed = url::Url::parse(&url).ok().filter(|url| {
        let is_plain =
            url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
        let has_host = url.host_str().is_some_and(|host| {
            host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
        });
        is_plain && has_host && ["http", "https"].contains(&url.scheme())
    });
    let parsed =
        parsed.ok_or_else(|| Error::invalid("the endpoint is not a URL like https://host:9000"))?;
    Ok(parsed.as_str().trim_end_matches('/').to_owned())
}

pub(super) fn client_options() -> ClientOptions {
    // Only an endpoint that the user spelled with `http://` is ever used without TLS.
    ClientOptions::new().with_allow_http(true).with_timeout(Duration::from_secs(300))
}

pub(super) fn retries() -> RetryConfig {
    RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(600), ..Default::default() }
}

pub(super) fn misconfigured(error: object_store::Error) -> Error {
    Error::invalid("its options are wrong").with_source(redacted(&error.to_string()))
}
