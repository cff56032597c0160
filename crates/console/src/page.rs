//! The web page, whose files are inside the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! asset {
    ($name:literal, $kind:expr) => {
        (concat!("/", $name), $kind, include_str!(concat!("../page/", $name)))
    };
}

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 15] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("main.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("lists.js", SCRIPT),
    asset!("topic.js", SCRIPT),
    asset!("group.js", SCRIPT),
    asset!("actions.js", SCRIPT),
    asset!("action_forms.js", SCRIPT),
    asset!("members.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("share.js", SCRIPT),
    asset!("subject.js", SCRIPT),
    asset!("diff.js", SCRIPT),
];

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
