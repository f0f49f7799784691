//! The dashboard's built files, which are checked in so that building this crate needs no Node.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use super::Shared;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../../dashboard/dist/index.html")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("../../dashboard/dist/app.js")),
    ("/app.css", "text/css; charset=utf-8", include_str!("../../dashboard/dist/app.css")),
];

pub(super) fn routes() -> Router<Shared> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, body)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], body)))
    })
}
