//! Calls to a REST catalog, with its headers and a token that is renewed.

use std::time::{Duration, Instant};

use amoro_api::internal::aws::Identity;
use amoro_api::{CatalogConfig, Error, ErrorKind, Result};
use amoro_connectors::http::{Client, Request, Response};
use serde_json::Value;
use tokio::sync::Mutex;

pub(super) struct Session {
    pub client: Client,
    headers: Vec<(String, String)>,
    login: Option<Login>,
    token: Mutex<Option<Token>>,
}

/// OAuth2's flow for client credentials.
struct Login {
    client: Client,
    request: Request,
}

struct Token {
    value: String,
    renew_at: Option<Instant>,
}

impl Login {
    fn new(
        config: &CatalogConfig,
        credential: &str,
        headers: &[(String, String)],
        secrets: Vec<String>,
    ) -> Result<Self> {
        let (id, secret) = credential
            .split_once(':')
            .map_or((None, credential), |(id, secret)| (Some(id), secret));
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", config.option("scope").or(Some("catalog"))),
            ("audience", config.option("audience")),
            ("resource", config.option("resource")),
        ];
        let own = format!("{}/v1/oauth/tokens", config.required("uri")?.trim_end_matches('/'));
        let client = Client::new(
            config.option("oauth2-server-uri").unwrap_or(&own),
            format!("the token service of the catalog `{}`", config.name),
        )?;
        let request = with_headers(Request::new("POST", ""), headers)
            .with_form(form.into_iter().filter_map(|(key, value)| Some((key, value?))));
        Ok(Self { client: client.hiding(secrets), request: request.repeatable() })
    }
}

fn with_headers(request: Request, headers: &[(String, String)]) -> Request {
    headers.iter().fold(request, |request, (name, value)| request.with_header(name, value))
}

impl Session {
    /// It takes over the token of an `earlier` session.
    pub fn new(config: &CatalogConfig, earlier: Option<Self>) -> Result<Self> {
        let uri = config.required("uri")?;
        let name = format!("the catalog `{}`", config.name);
        let headers = config.options.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix("header.")?.to_owned(), value.clone()))
        });
        let mut headers: Vec<_> = headers.collect();
        let given = ["token", "credential"]
            .into_iter()
            .filter_map(|key| config.option(key)?.rsplit(':').next());
        let secrets: Vec<_> = given
            .map(str::to_owned)
            .chain(headers.iter().map(|(_, value)| value.clone()))
            .collect();
        headers.insert(0, ("x-iceberg-access-delegation".into(), "vended-credentials".into()));

        let mut client = Client::new(uri, &name)?.hiding(secrets.clone());
        let is = |key, value: &str| {
            config.option(key).is_some_and(|given| given.eq_ignore_ascii_case(value))
        };
        if is("rest.sigv4-enabled", "true") || is("rest.auth.type", "sigv4") {
            let mut identity = Identity::new("rest", &config.options)?;
            identity.region =
                config.option("rest.signing-region").map_or(identity.region, str::to_owned);
            let service = config.option("rest.signing-name").unwrap_or("execute-api");
            if !format!("{service}{}", identity.region).bytes().all(|byte| byte.is_ascii_graphic())
            {
                return Err(Error::invalid(
                    "the signing name or region holds a space or an unusual character",
                ));
            }
            client = client.with_signature(identity, service);
        }
        let login = |credential| Login::new(config, credential, &headers, secrets);
        let login = config.option("credential").map(login).transpose()?;
        let fixed =
            config.option("token").map(|value| Token { value: value.into(), renew_at: None });
        let token = earlier.map_or(Mutex::new(fixed), |earlier| earlier.token);
        Ok(Self { client, headers, login, token })
    }

    /// A new one, if the present one is old or is the `refused` one.
    async fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let mut token = self.token.lock().await;
        let is_stale = |token: &Token| {
            Some(token.value.as_str()) == refused
                || token.renew_at.is_some_and(|time| time <= Instant::now())
        };
        if let Some(Login { client, request }) =
            self.login.as_ref().filter(|_| token.as_ref().is_none_or(is_stale))
        {
            let answer = client.json(&client.send(request).await?)?;
            let value = answer["access_token"]
                .as_str()
                .ok_or_else(|| Error::new(ErrorKind::Denied, "the token service gave no token"))?;
            let life = answer["expires_in"]
                .as_u64()
                .map(|seconds| Duration::from_secs(seconds.min(1 << 30)));
            *token = Some(Token {
                value: value.into(),
                renew_at: life.map(|life| Instant::now() + life.mul_f64(0.8)),
            });
        }
        Ok(token.as_ref().map(|token| token.value.clone()))
    }

    /// As [`Client::send`]. A request whose token had expired was not carried out, so it goes again.
    pub async fn send(&self, request: Request) -> Result<Response> {
        self.send_with(request, None).await
    }

    /// Tries a table's `own` token first.
    pub async fn send_with(&self, request: Request, mut own: Option<String>) -> Result<Response> {
        let request = with_headers(request, &self.headers);
        let mut refused = None;
        loop {
            // Without a token, the request itself was never sent.
            let token = match own.take() {
                None => {
                    self.token(refused.as_deref()).await.map_err(|e| e.with_retryable(false))?
                }
                own => own,
            };
            let with_token = token.iter().fold(request.clone(), |request, token| {
                request.with_header("authorization", format!("Bearer {token}"))
            });
            let mut response = self.client.send(&with_token).await?;
            if let (Some(token), 400.., Ok(body)) = (
                token.as_ref().filter(|token| token.len() > 3),
                response.status,
                std::str::from_utf8(&response.body),
            ) {
                response.body = body.replace(token, "***").into();
            }
            if !matches!(response.status, 401 | 419) || self.login.is_none() || refused.is_some() {
                return Ok(response);
            }
            refused = token;
        }
    }

    pub async fn call(&self, request: Request) -> Result<Value> {
        self.client.json(&self.send(request).await?)
    }
}
