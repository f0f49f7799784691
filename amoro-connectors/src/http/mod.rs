//! A client for services that speak JSON over HTTP, with retries and AWS signatures.

mod request;
mod response;

use std::time::Duration;

use amoro_api::internal::aws::Identity;
use amoro_api::object_store::ClientOptions;
use amoro_api::object_store::aws::AwsAuthorizer;
use amoro_api::object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, ReqwestConnector,
};
use amoro_api::{Error, ErrorKind, Result, Storage};
use http::{HeaderName, HeaderValue};
use serde_json::Value;

pub use request::{Request, escape};
pub use response::Response;

const RETRIES: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 100_000;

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
            let (result, may_pass) = match self.exchange(self.build(request).await?).await {
                Ok(response) => {
                    let may_pass = response.is_throttled()
                        || (request.is_repeatable
                            && matches!(response.status, 408 | 500 | 502..=504));
                    (Ok(response), may_pass)
                }
                Err(error) => {
                    let was_sent = error.kind() != HttpErrorKind::Connect;
                    let may_pass = !was_sent
                        || (request.is_repeatable && error.kind() != HttpErrorKind::Timeout);
                    let failed = self.no_answer(&error);
                    (Err(failed.with_retryable(request.is_repeatable || was_sent)), may_pass)
                }
            };
            if !may_pass || attempt == RETRIES {
                return result;
            }
            tracing::debug!("{} failed; trying again", self.name);
            let backoff = Duration::from_millis(100 << attempt).mul_f64(0.5 + fastrand::f64());
            let asked = result.ok().and_then(|response| response.retry_after());
            tokio::time::sleep(asked.unwrap_or(backoff).min(MAX_WAIT)).await;
            attempt += 1;
        }
    }

    async fn exchange(&self, request: HttpRequest) -> Result<Response, HttpError> {
        let (head, body) = self.http.execute(request).await?.into_parts();
        Ok(Response {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.bytes().await?,
        })
    }

    /// With only the innermost cause.
    fn no_answer(&self, error: &dyn std::error::Error) -> Error {
        let cause = std::iter::successors(Some(error), |cause| cause.source()).last();
        Error::new(ErrorKind::Storage, format!("{} at {} does not answer", self.name, self.url))
            .with_source(cause.map(ToString::to_string).unwrap_or_default())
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
        let name = &self.name;
        let kind = response.error_type();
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
        let hide = |text: String, secret: &String| text.replace(secret, "***");
        let message = crate::first_line(&self.secrets.iter().fold(response.message(), hide));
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
