//! S3, and the credentials and region that other AWS services share with it.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};

use super::Options;
use super::cloud::{
    client_options, endpoint, first_of, fixed, header_safe, misconfigured, retries, variable,
};
use crate::{Error, ErrorKind, Location, Properties, Result};

/// Who calls one AWS service, and in which region.
#[derive(Clone)]
#[non_exhaustive]
pub struct Identity {
    /// Renews credentials that expire.
    pub credentials: AwsCredentialProvider,
    /// Such as `eu-west-1`.
    pub region: String,
}

impl Identity {
    /// Reads options such as `{family}.access-key-id` or else `client.access-key-id`, and then the
    /// environment, the profile, and the role of the container or the machine.
    pub fn new(family: &str, options: &Properties) -> Result<Self> {
        let options = Options {
            layers: [Properties::new(), options.clone(), Properties::new()],
            vendor: None,
        };
        let profile = profile(family, &options)?;
        let credentials = match keys_in(family, &options.layers[1])? {
            Some(keys) => fixed(keys),
            None => ambient_credentials(&profile)?,
        };
        Ok(Self { credentials, region: region(family, &options, &profile)? })
    }
}

fn own_or_shared(family: &str, name: &str) -> [String; 2] {
    [format!("{family}.{name}"), format!("client.{name}")]
}

fn credential([id, secret, token]: [Option<String>; 3]) -> Result<Option<AwsCredential>> {
    match (id, secret) {
        (None, None) => Ok(None),
        (Some(id), Some(secret_key)) => Ok(Some(AwsCredential {
            key_id: header_safe("the access key id", id)?,
            secret_key,
            token: token.map(|token| header_safe("the session token", token)).transpose()?,
        })),
        _ => Err(Error::invalid("an access key id and a secret access key must be given together")),
    }
}

fn keys_in(family: &str, options: &Properties) -> Result<Option<AwsCredential>> {
    credential(
        ["access-key-id", "secret-access-key", "session-token"].map(|name| {
            first_of(options, &own_or_shared(family, name).each_ref().map(String::as_str))
        }),
    )
}

fn option(family: &str, name: &str, options: &Options) -> Option<String> {
    options.get(&own_or_shared(family, name).each_ref().map(String::as_str))
}

fn region(family: &str, options: &Options, profile: &Profile) -> Result<String> {
    let region = option(family, "region", options)
        .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
        .or_else(|| first_of(&profile.values, &["region"]))
        .unwrap_or_else(|| "us-east-1".into());
    match region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => Ok(region),
        false => Err(Error::invalid(format!("`{region}` is not a region such as eu-west-1"))),
    }
}

struct Profile {
    values: Properties,
    /// An option chose it, so it wins over keys in the environment.
    is_chosen: bool,
}

fn profile(family: &str, options: &Options) -> Result<Profile> {
    let chosen = option(family, "profile-name", options);
    let name = chosen.clone().or_else(|| variable(&["AWS_PROFILE"]));
    let mut values = Properties::new();
    for (path, usual) in
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(usual));
        let path = variable(&[path]).map(Into::into).or_else(usual);
        let text = path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        values.extend(section(&text, name.as_deref().unwrap_or("default")));
    }
    match &chosen {
        Some(name) if values.is_empty() => {
            Err(Error::invalid(format!("there is no AWS profile `{name}`")))
        }
        _ => Ok(Profile { values, is_chosen: chosen.is_some() }),
    }
}

fn section(ini: &str, name: &str) -> Properties {
    let (mut values, mut is_inside) = (Properties::new(), false);
    for line in ini.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_inside = title.trim().trim_start_matches("profile ").trim() == name;
        } else if let (true, Some((key, value))) = (is_inside, line.split_once('=')) {
            values.insert(key.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    values
}

fn ambient_credentials(profile: &Profile) -> Result<AwsCredentialProvider> {
    const KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
    if !profile.is_chosen
        && let Some(keys) = credential(KEYS.map(|key| variable(&[&key.to_uppercase()])))?
    {
        return Ok(fixed(keys));
    }
    // Going on would act as someone other than the profile means.
    let indirect = ["role_arn", "sso_session", "sso_start_url", "credential_process"];
    if let Some(key) = indirect.iter().find(|key| profile.values.contains_key(**key)) {
        return Err(Error::unsupported(format!(
            "the AWS profile uses `{key}`, which is not supported; set the variables that `aws configure export-credentials --format env` prints"
        )));
    }
    if let Some(keys) = credential(KEYS.map(|key| first_of(&profile.values, &[key])))? {
        return Ok(fixed(keys));
    }
    let is_set = |name| variable(&[name]).is_some();
    let has_role = (is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN"))
        || is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
        || (is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            && is_set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
    let no_metadata = variable(&["AWS_EC2_METADATA_DISABLED"]);
    if !has_role && no_metadata.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Err(Error::new(
            ErrorKind::Denied,
            "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        ));
    }
    // The chain of roles is public only as part of a store.
    let store = AmazonS3Builder::from_env().with_bucket_name("any").with_retry(retries()).build();
    Ok(store.map_err(misconfigured)?.credentials().clone())
}

pub(super) fn open(
    location: &Location,
    bucket: &str,
    options: &Options,
) -> Result<Arc<dyn ObjectStore>> {
    let flag = |key| options.get(&[key]).map(|value| value.eq_ignore_ascii_case("true"));
    let profile = profile("s3", options)?;
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region("s3", options, &profile)?)
        .with_client_options(client_options())
        .with_retry(retries());
    builder = match options.credentials(location, |layer| keys_in("s3", layer))? {
        _ if flag("s3.anonymous") == Some(true) => builder.with_skip_signature(true),
        Some(credentials) => builder.with_credentials(credentials),
        None => builder.with_credentials(ambient_credentials(&profile)?),
    };

    let url = options
        .get(&["s3.endpoint"])
        .or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]))
        .or_else(|| first_of(&profile.values, &["endpoint_url"]));
    // A certificate for `*.s3.…` does not cover a bucket with dots.
    let by_host = flag("s3.force-virtual-addressing") == Some(true)
        || (url.is_none() && !bucket.contains('.') && flag("s3.path-style-access") != Some(true));
    builder = builder.with_virtual_hosted_style_request(by_host);
    if let Some(url) = url.map(endpoint).transpose()? {
        let with_bucket = || url.replacen("://", &format!("://{bucket}."), 1);
        builder = builder.with_endpoint(if by_host { with_bucket() } else { url });
    }

    let (kind, key) = (options.get(&["s3.sse.type"]), options.get(&["s3.sse.key"]));
    let (algorithm, key_name) = match kind.unwrap_or_default().to_lowercase().as_str() {
        "" | "none" => (None, ""),
        "s3" => (Some("AES256"), ""),
        "kms" => (Some("aws:kms"), "sse_kms_key_id"),
        "dsse-kms" => (Some("aws:kms:dsse"), "sse_kms_key_id"),
        "custom" => (Some("sse-c"), "sse_customer_key_base64"),
        other => return Err(Error::invalid(format!("s3.sse.type `{other}` is not known"))),
    };
    for (name, value) in [("server_side_encryption", algorithm), (key_name, key.as_deref())] {
        if let (Ok(name), Some(value)) = (name.parse::<AmazonS3ConfigKey>(), value) {
            builder = builder.with_config(name, value);
        }
    }
    Ok(Arc::new(builder.build().map_err(misconfigured)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_read_from_its_own_section() {
        let ini = "[default]\nregion=a\r\n[profile prod] # ours\n Region = b \n; note\n[dev]\nx=c";
        assert_eq!(section(ini, "prod"), [("region".into(), "b".into())].into());
    }
}
