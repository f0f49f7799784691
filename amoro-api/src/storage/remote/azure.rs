use std::sync::Arc;

use object_store::ObjectStore;
use object_store::azure::{AzureAccessKey, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use percent_encoding::percent_decode_str;

use super::Options;
use super::cloud::{
    client_options, endpoint, first_of, fixed, header_safe, misconfigured, retries, variable,
};
use crate::{Error, Location, Properties, Result};

/// `authority` is `container@account.dfs.core.windows.net`, or a container alone.
pub(super) fn open(
    location: &Location,
    authority: &str,
    options: &Options,
) -> Result<Arc<dyn ObjectStore>> {
    let (container, host) = authority.split_once('@').unwrap_or((authority, ""));
    let in_host = host.split('.').next().filter(|name| !name.is_empty()).map(str::to_owned);
    let per_account = |key: &str| {
        [
            format!("{key}.{host}"),
            format!("{key}.{}", in_host.as_deref().unwrap_or_default()),
            key.into(),
        ]
    };
    let connection = options
        .get(&per_account("adls.connection-string").each_ref().map(String::as_str))
        .or_else(|| variable(&["AZURE_STORAGE_CONNECTION_STRING"]));
    let connection = connection.as_deref().map(connection_options).unwrap_or_default();

    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(container);
    let account = (in_host.clone())
        .or_else(|| options.get(&["adls.account-name", "adls.auth.shared-key.account.name"]))
        .or_else(|| first_of(&connection, &["adls.account-name"]))
        .or_else(|| variable(&["AZURE_STORAGE_ACCOUNT"]));
    if let Some(account) = account {
        builder = builder.with_account(header_safe("the account name", account)?);
    }
    let of_host =
        (!host.is_empty()).then(|| format!("https://{}", host.replacen(".dfs.", ".blob.", 1)));
    let url = first_of(&connection, &["endpoint"])
        .or_else(|| builder.get_config_value(&AzureConfigKey::Endpoint))
        .or(of_host);
    if let Some(url) = url {
        builder = builder.with_endpoint(endpoint(url)?);
    }

    let sas_keys = per_account("adls.sas-token");
    let read = move |layer: &Properties| credential(layer, &sas_keys);
    let of_connection = read(&connection)?.map(fixed);
    if let Some(credentials) = options.credentials(location, read)?.or(of_connection) {
        builder = builder.with_credentials(credentials);
    }
    for (name, key) in [
        ("adls.client-id", AzureConfigKey::ClientId),
        ("adls.client-secret", AzureConfigKey::ClientSecret),
        ("adls.tenant-id", AzureConfigKey::AuthorityId),
    ] {
        if let Some(value) = options.get(&[name]) {
            builder = builder.with_config(key, value);
        }
    }
    let builder = builder.with_client_options(client_options()).with_retry(retries());
    Ok(Arc::new(builder.build().map_err(misconfigured)?))
}

fn credential(options: &Properties, sas_keys: &[String; 3]) -> Result<Option<AzureCredential>> {
    if let Some(sas) = first_of(options, &sas_keys.each_ref().map(String::as_str)) {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = sas.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
        let pairs = pairs.map(|(key, value)| (decode(key), decode(value)));
        return Ok(Some(AzureCredential::SASToken(pairs.collect())));
    }
    if let Some(key) = first_of(options, &["adls.account-key", "adls.auth.shared-key.account.key"])
    {
        let key = AzureAccessKey::try_new(&key);
        let key = key.map_err(|_| Error::invalid("the account key is not in base64"))?;
        return Ok(Some(AzureCredential::AccessKey(key)));
    }
    let token = first_of(options, &["adls.token"]).map(|token| header_safe("the token", token));
    Ok(token.transpose()?.map(AzureCredential::BearerToken))
}

/// The parts of a connection string under our own names. Java puts a bare URL there.
fn connection_options(text: &str) -> Properties {
    if text.starts_with("http") {
        return [("endpoint".into(), text.into())].into();
    }
    let renamed = |(key, value): (&str, &str)| {
        let key = match key.trim().to_lowercase().as_str() {
            "accountname" => "adls.account-name",
            "accountkey" => "adls.account-key",
            "sharedaccesssignature" => "adls.sas-token",
            "blobendpoint" => "endpoint",
            _ => return None,
        };
        Some((key.to_owned(), value.to_owned()))
    };
    text.split(';').filter_map(|part| part.split_once('=')).filter_map(renamed).collect()
}
