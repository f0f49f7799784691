use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Location, Store, remote};
use crate::{Properties, Result};

/// Hands out short-lived storage options, as a catalog does for each of its tables.
#[async_trait]
pub trait CredentialVendor: Send + Sync {
    /// The options for `location`, and a name that all locations with those options share.
    fn options(&self, location: &Location) -> (String, Properties);

    /// Called before each request. It should renew credentials that are about to expire.
    async fn refresh(&self) -> Result<()>;
}

/// Options and credentials for the built-in stores, with the stores that were made from them.
#[derive(Clone, Default)]
pub struct StorageAccess {
    pub(crate) options: Arc<Properties>,
    pub(crate) vendor: Option<Arc<dyn CredentialVendor>>,
    /// By root and by the vendor's name for its options.
    stores: Arc<Mutex<HashMap<[String; 2], Store>>>,
    /// In a plugin, its counterpart in the host, which holds the stores.
    #[cfg(feature = "plugins")]
    pub(crate) in_host: Arc<Mutex<Option<Arc<crate::plugin::Remote>>>>,
}

impl StorageAccess {
    /// `options` have Iceberg's names, such as `s3.endpoint`, and win over the context's own.
    /// Keys that are not about storage are ignored.
    pub fn new(options: &Properties) -> Self {
        let options = options.iter().filter(|(key, _)| Self::is_option(key));
        let options = options.map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { options: Arc::new(options), ..Self::default() }
    }

    /// The same options below those that `vendor` hands out.
    #[must_use]
    pub fn with_vendor(&self, vendor: Arc<dyn CredentialVendor>) -> Self {
        Self { options: self.options.clone(), vendor: Some(vendor), ..Self::default() }
    }

    /// Whether a key is about storage.
    #[doc(hidden)]
    pub fn is_option(key: &str) -> bool {
        remote::FAMILIES.iter().any(|family| key.starts_with(family))
    }

    /// Fails on a key that looks like a slip for an option that the built-in stores read.
    #[doc(hidden)]
    pub fn check_option(key: &str) -> Result<()> {
        remote::check_option(key)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.options.is_empty() && self.vendor.is_none()
    }

    pub(super) fn store(&self, location: &Location, base: &Properties) -> Result<Store> {
        let (scope, vended) =
            self.vendor.as_ref().map(|vendor| vendor.options(location)).unwrap_or_default();
        let key = [location.root().to_owned(), scope];
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(&key) {
            return Ok(store.clone());
        }
        let layers = [vended, self.options.as_ref().clone(), base.clone()];
        let store =
            remote::open(location, remote::Options { layers, vendor: self.vendor.clone() })?;
        Ok(stores.entry(key).or_insert(store).clone())
    }
}

impl fmt::Debug for StorageAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorageAccess").finish_non_exhaustive()
    }
}
