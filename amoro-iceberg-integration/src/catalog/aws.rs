//! What the clients of Glue and S3 Tables share.

use amoro_api::internal::aws::Identity;
use amoro_api::{CatalogConfig, Result};
use amoro_connectors::http::Client;

/// A signing client for `service`, whose options start with its name. `more` are the catalog's others.
pub(super) fn client(config: &CatalogConfig, service: &str, more: &[&str]) -> Result<Client> {
    let own = [
        "endpoint",
        "region",
        "access-key-id",
        "secret-access-key",
        "session-token",
        "profile-name",
    ]
    .map(|name| format!("{service}.{name}"));
    config.check_options(
        &more.iter().copied().chain(own.iter().map(String::as_str)).collect::<Vec<_>>(),
    )?;
    let identity = Identity::new(service, &config.options)?;
    let variables =
        [format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL".into()];
    let url = config
        .option(&own[0])
        .map(str::to_owned)
        .or_else(|| variables.iter().find_map(|name| std::env::var(name).ok()));
    let domain =
        if identity.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let url = url.unwrap_or_else(|| format!("https://{service}.{}.{domain}", identity.region));
    Ok(Client::new(&url, format!("the catalog `{}`", config.name))?
        .with_signature(identity, service))
}
