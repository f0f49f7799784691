use amoro_api::{Error, ErrorKind, Result, async_trait};
use amoro_connectors::http::{Client, Request};

use super::{Event, Listener};
use crate::config::Section;

/// Posts each event as JSON until the answer is a success.
pub(super) struct Webhook {
    client: Client,
    request: Request,
}

impl Webhook {
    pub fn new(section: &Section) -> Result<Self> {
        section.check_options(&["url", "token"])?;
        let url = section.required("url")?;
        // Errors show the client's URL, and the path of a webhook is often its secret.
        let host = url.find("://").map_or(0, |scheme| scheme + 3);
        let path = url[host..].find(['/', '?']).map_or(url.len(), |path| host + path);
        let request = Request::new("POST", &url[path..]);
        let request = match section.option("token") {
            Some(token) if token.contains(|c: char| !c.is_ascii() || c.is_control()) => {
                return Err(Error::invalid("`token` has a character that HTTP does not allow"));
            }
            Some(token) => request.with_header("authorization", format!("Bearer {token}")),
            None => request,
        };
        Ok(Self { client: Client::new(&url[..path], "the webhook")?, request })
    }
}

#[async_trait]
impl Listener for Webhook {
    async fn on_event(&self, event: &Event) -> Result<()> {
        let request = self.request.clone().with_json(&serde_json::json!(event));
        let failure = match self.client.send(&request).await {
            Ok(response) if (200..300).contains(&response.status) => return Ok(()),
            Ok(response) => {
                Error::new(ErrorKind::Storage, format!("the webhook answered {}", response.status))
            }
            Err(error) => error,
        };
        Err(failure.with_retryable(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_could_never_be_sent_is_refused_at_the_start() {
        let is_taken = |token: &str| {
            let options = [("url", "http://127.0.0.1:1/hook"), ("token", token)];
            let options = options.map(|(key, value)| (key.into(), value.into())).into();
            Webhook::new(&Section { options, ..Section::default() }).is_ok()
        };
        assert_eq!(["secret", "…", "a\nb", "a\tb"].map(is_taken), [true, false, false, false]);
    }
}
