//! The dashboard's files, embedded in the binary without a build step. The RPC server serves them.

use nitro_rpc::server::Page;

const CSS: &str = "text/css; charset=utf-8";
const JS: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($file:literal, $content_type:expr) => {
        Page {
            path: concat!("/dashboard/", $file),
            content_type: $content_type,
            body: include_str!(concat!("web/", $file)),
        }
    };
}

pub(crate) const PAGES: &[Page] = &[
    Page { path: "/", ..asset!("index.html", "text/html; charset=utf-8") },
    asset!("icon.svg", "image/svg+xml"),
    asset!("base.css", CSS),
    asset!("controls.css", CSS),
    asset!("figures.css", CSS),
    asset!("page.css", CSS),
    asset!("actions.js", JS),
    asset!("calls.js", JS),
    asset!("dialog.js", JS),
    asset!("dom.js", JS),
    asset!("feed.js", JS),
    asset!("fields.js", JS),
    asset!("flow.js", JS),
    asset!("main.js", JS),
    asset!("notices.js", JS),
    asset!("opening.js", JS),
    asset!("orders.js", JS),
    asset!("records.js", JS),
    asset!("session.js", JS),
    asset!("socket.js", JS),
    asset!("state.js", JS),
    asset!("token.js", JS),
    asset!("units.js", JS),
    asset!("views/approvals.js", JS),
    asset!("views/channels.js", JS),
    asset!("views/chart.js", JS),
    asset!("views/disputes.js", JS),
    asset!("views/guardians.js", JS),
    asset!("views/ledgers.js", JS),
    asset!("views/listing.js", JS),
    asset!("views/objectives.js", JS),
    asset!("views/orders.js", JS),
    asset!("views/page.js", JS),
    asset!("views/parts.js", JS),
    asset!("views/peers.js", JS),
    asset!("views/sign-in.js", JS),
    asset!("views/summary.js", JS),
];
