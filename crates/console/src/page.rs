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
const ASSETS: [(&str, &str, &str); 26] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("action_forms.js", SCRIPT),
    asset!("actions.js", SCRIPT),
    asset!("address.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("diff.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("form_dialog.js", SCRIPT),
    asset!("group.js", SCRIPT),
    asset!("http.js", SCRIPT),
    asset!("lists.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("members.js", SCRIPT),
    asset!("paint.js", SCRIPT),
    asset!("record.js", SCRIPT),
    asset!("record_browser.js", SCRIPT),
    asset!("record_formats.js", SCRIPT),
    asset!("record_table.js", SCRIPT),
    asset!("search.js", SCRIPT),
    asset!("settings.js", SCRIPT),
    asset!("share.js", SCRIPT),
    asset!("subject.js", SCRIPT),
    asset!("topic.js", SCRIPT),
    asset!("topic_forms.js", SCRIPT),
];

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
