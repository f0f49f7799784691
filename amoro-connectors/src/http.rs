//! A client for services that speak JSON over HTTP, with retries and AWS signatures.

use std::time::Duration;

use amoro_api::internal::aws::Identity;
use amoro_api::object_store::ClientOptions;
use amoro_api::object_store::aws::AwsAuthorizer;
use amoro_api::object_store::client::{
    HttpClient, HttpConnector, HttpErrorKind, HttpRequest, ReqwestConnector,
};
use amoro_api::{Error, ErrorKind, Result, Storage};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const RETRIES: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 100_000;

/// Makes any text one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn encode_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().map(|(key, value)| format!("{}={}", escape(key), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// One call. All but a `GET` are taken to change something, and so are not repeated blindly.
#[derive(Clone)]
#[must_use]
pub struct Request {
    method: Method,
    path: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    is_repeatable: bool,
}

impl Request {
    /// `path` follows the client's URL, and its parts are [escaped](escape).
    pub fn new(method: &str, path: impl Into<String>) -> Self {
        let method = method.parse().unwrap_or(Method::POST);
        Self {
            is_repeatable: method == Method::GET,
            method,
            path: path.into(),
            headers: Vec::new(),
            body: Bytes::new(),
        }
    }

    /// Adds to the query, if there is a value.
    pub fn with_query(mut self, key: &str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            let separator = if self.path.contains('?') { '&' } else { '?' };
            self.path = format!("{}{separator}{}", self.path, encode_pairs([(key, value)]));
        }
        self
    }

    /// Sets a header, in place of an earlier one with its name.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn with_json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self }
            .with_header("content-type", "application/json")
    }

    /// Sets the body to that of an HTML form.
    pub fn with_form<'a>(self, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { body: encode_pairs(pairs).into(), ..self }
            .with_header("content-type", "application/x-www-form-urlencoded")
    }

    /// Says that sending it twice does no harm.
    pub fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }
}

/// An answer, of any status.
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// As it came.
    pub body: Bytes,
    headers: HeaderMap,
}

impl Response {
    /// The service's name for its error, as Iceberg, AWS or OAuth gives it.
    pub fn error_type(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let in_header = self.headers.get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        let name = [&body["error"]["type"], &body["__type"], &body["error"]]
            .into_iter()
            .find_map(Value::as_str)
            .or(in_header);
        let name =
            name.and_then(|name| name.split(':').next()?.rsplit('#').next()).unwrap_or_default();
        name.chars()
            .take_while(|c| c.is_ascii_alphanumeric() || "_.".contains(*c))
            .take(80)
            .collect()
    }

    fn is_throttled(&self) -> bool {
        self.status == 429 || (self.status == 400 && self.error_type().starts_with("Throttling"))
    }

    /// Whether the credentials are wrong, have expired or do not allow the call.
    pub fn is_denied(&self) -> bool {
        const NAMES: [&str; 7] = [
            "AccessDenied",
            "ExpiredToken",
            "UnrecognizedClient",
            "InvalidSignature",
            "IncompleteSignature",
            "invalid_client",
            "unauthorized_client",
        ];
        matches!(self.status, 401 | 403 | 419)
            || (self.status == 400 && NAMES.iter().any(|name| self.error_type().starts_with(name)))
    }

    fn retry_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.headers.get("retry-after")?.to_str().ok()?.parse().ok()?))
    }
}

/// One service at one URL.
#[derive(Clone)]
pub struct Client {
    http: HttpClient,
    url: String,
    /// For messages, such as ``the catalog `prod` ``.
    name: String,
    signer: Option<(Identity, String)>,
    secrets: Vec<String>,
}

impl Client {
    /// `name` is what errors call the service.
    pub fn new(url: &str, name: impl Into<String>) -> Result<Self> {
        // The error does not repeat the URL, which can hold a password.
        let parsed = url::Url::parse(url.trim()).ok().filter(|url| {
            ["http", "https"].contains(&url.scheme())
                && url.username().is_empty()
                && url.query().is_none()
                && url.fragment().is_none()
        });
        let url = parsed.ok_or_else(|| {
            Error::invalid("its address is not a URL like https://host:8181/path")
        })?;
        let options =
            ClientOptions::new().with_allow_http(true).with_timeout(TIMEOUT).with_user_agent(
                HeaderValue::from_static(concat!("amoro-rs/", env!("CARGO_PKG_VERSION"))),
            );
        let http = ReqwestConnector::default().connect(&options);
        let http =
            http.map_err(|e| Error::internal("cannot start an HTTP client").with_source(e))?;
        Ok(Self {
            http,
            url: url.as_str().trim_end_matches('/').into(),
            name: name.into(),
            signer: None,
            secrets: Vec::new(),
        })
    }

    /// Signs each request for the AWS service with this name.
    #[must_use]
    pub fn with_signature(self, identity: Identity, service: impl Into<String>) -> Self {
        Self { signer: Some((identity, service.into())), ..self }
    }

    /// Keeps these out of errors, should the service quote them.
    #[must_use]
    pub fn hiding(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        self.secrets.extend(secrets.into_iter().filter(|secret| secret.len() > 3));
        self
    }

    /// Tries again, with growing waits, wherever that cannot apply a change twice.
    ///
    /// For a request that changes something, a [retryable](Error::is_retryable) error means that
    /// it may have been carried out.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        let mut attempt = 0;
        loop {
            let exchange = async {
                let (head, body) = self
                    .http
                    .execute(self.build(request).await.map_err(Ok)?)
                    .await
                    .map_err(Err)?
                    .into_parts();
                Ok(Response {
                    status: head.status.as_u16(),
                    headers: head.headers,
                    body: body.bytes().await.map_err(Err)?,
                })
            };
            let (result, may_pass) = match exchange.await {
                Ok(response) => {
                    let may_pass = response.is_throttled()
                        || (request.is_repeatable
                            && matches!(response.status, 408 | 500 | 502..=504));
                    (Ok(response), may_pass)
                }
                Err(Ok(unsendable)) => return Err(unsendable),
                Err(Err::<Error, amoro_api::object_store::client::HttpError>(error)) => {
                    let was_sent = error.kind() != HttpErrorKind::Connect;
                    let cause =
                        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
                            cause.source()
                        })
                        .last();
                    let failed = Error::new(
                        ErrorKind::Storage,
                        format!("{} at {} does not answer", self.name, self.url),
                    );
                    let failed =
                        failed.with_source(cause.map(ToString::to_string).unwrap_or_default());
                    let may_pass = !was_sent
                        || (request.is_repeatable && error.kind() != HttpErrorKind::Timeout);
                    (Err(failed.with_retryable(request.is_repeatable || was_sent)), may_pass)
                }
            };
            if !may_pass || attempt == RETRIES {
                return result;
            }
            let backoff = Duration::from_millis(100 << attempt).mul_f64(0.5 + fastrand::f64());
            tracing::debug!("{} failed; trying again", self.name);
            tokio::time::sleep(
                result
                    .ok()
                    .and_then(|response| response.retry_after())
                    .unwrap_or(backoff)
                    .min(MAX_WAIT),
            )
            .await;
            attempt += 1;
        }
    }

    async fn build(&self, request: &Request) -> Result<HttpRequest> {
        let built = http::Request::builder()
            .method(&request.method)
            .uri(format!("{}{}", self.url, request.path));
        let mut built = built
            .body(request.body.clone().into())
            .map_err(|_| Error::invalid("a name or a prefix does not fit into a URL"))?;
        for (name, value) in &request.headers {
            let (Ok(header), Ok(value), true) =
                (HeaderName::try_from(name), HeaderValue::try_from(value), value.is_ascii())
            else {
                return Err(Error::invalid(format!(
                    "the header `{name}` has a character that HTTP does not allow"
                )));
            };
            built.headers_mut().insert(header, value);
        }
        if let Some((identity, service)) = &self.signer {
            // Iceberg's way to send a token beside a signature.
            if let Some(token) = built.headers_mut().remove("authorization") {
                built.headers_mut().insert("original-authorization", token);
            }
            let credential = identity.credentials.get_credential().await;
            let credential = credential.map_err(|e| Storage::credential_error(&self.name, &e))?;
            AwsAuthorizer::new(&credential, service, &identity.region).authorize(&mut built, None);
        }
        Ok(built)
    }

    /// The body of a success, which may be empty, or else the error that the answer stands for.
    pub fn json(&self, response: &Response) -> Result<Value> {
        match response.status {
            200..300 if response.body.is_empty() => Ok(Value::Null),
            200..300 => serde_json::from_slice(&response.body).map_err(|_| {
                Error::new(
                    ErrorKind::Storage,
                    format!("{} did not answer in JSON; check its address", self.name),
                )
            }),
            _ => Err(self.error(response)),
        }
    }

    /// It is retryable if the service failed, and so may have carried the request out.
    pub fn error(&self, response: &Response) -> Error {
        let (name, kind) = (&self.name, response.error_type());
        let status = format!("{} {kind}", response.status);
        // The message of a refusal can quote the request's signature and tokens.
        if response.is_denied() {
            return Error::new(
                ErrorKind::Denied,
                format!(
                    "{name} refused the credentials ({}); check that they are right, have not expired, and allow this",
                    status.trim()
                ),
            );
        }
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let message = [&body["error"]["message"], &body["message"], &body["Message"]]
            .into_iter()
            .find_map(Value::as_str);
        let message =
            self.secrets.iter().fold(message.unwrap_or_default().to_owned(), |text, secret| {
                text.replace(secret, "***")
            });
        let message: String =
            message.lines().next().unwrap_or_default().chars().take(400).collect();
        let kind = match response.status {
            _ if kind.starts_with("AlreadyExists") => ErrorKind::AlreadyExists,
            _ if kind.starts_with("EntityNotFound") => ErrorKind::NotFound,
            404 => ErrorKind::NotFound,
            405 | 406 | 501 => ErrorKind::Unsupported,
            _ => ErrorKind::Storage,
        };
        let text = format!(
            "{name} answered {}{}{message}",
            status.trim(),
            if message.is_empty() { "" } else { ": " }
        );
        Error::new(kind, text).with_retryable(
            matches!(response.status, 408 | 500 | 502..) || status.contains("Timeout"),
        )
    }
}

/// Joins the lists under `key` of all pages. `page` gets the last page's token under `token_key`.
pub async fn all_pages<F: Future<Output = Result<Value>>>(
    key: &str,
    token_key: &str,
    page: impl Fn(Option<String>) -> F,
) -> Result<Vec<Value>> {
    let (mut items, mut token) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let body = page(token.clone()).await?;
        items.extend(body[key].as_array().into_iter().flatten().cloned());
        match body[token_key].as_str() {
            None | Some("") => return Ok(items),
            Some(next) if token.as_deref() == Some(next) => break,
            Some(next) => token = Some(next.to_owned()),
        }
    }
    Err(Error::new(ErrorKind::Storage, "the catalog's listing does not end"))
}
