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
    asset!("access.js", JS),
    asset!("actions.js", JS),
    asset!("calls.js", JS),
    asset!("dialog.js", JS),
    asset!("dom.js", JS),
    asset!("feed.js", JS),
    asset!("fields.js", JS),
    asset!("funds.js", JS),
    asset!("journal.js", JS),
    asset!("limits.js", JS),
    asset!("main.js", JS),
    asset!("notices.js", JS),
    asset!("opening.js", JS),
    asset!("orders.js", JS),
    asset!("period.js", JS),
    asset!("queries.js", JS),
    asset!("reads.js", JS),
    asset!("records.js", JS),
    asset!("session.js", JS),
    asset!("socket.js", JS),
    asset!("state.js", JS),
    asset!("token.js", JS),
    asset!("units.js", JS),
    asset!("views/approvals.js", JS),
    asset!("views/buying.js", JS),
    asset!("views/channels.js", JS),
    asset!("views/chart.js", JS),
    asset!("views/details.js", JS),
    asset!("views/disputes.js", JS),
    asset!("views/guardians.js", JS),
    asset!("views/hub.js", JS),
    asset!("views/ledgers.js", JS),
    asset!("views/listing.js", JS),
    asset!("views/movements.js", JS),
    asset!("views/objectives.js", JS),
    asset!("views/orders.js", JS),
    asset!("views/overview.js", JS),
    asset!("views/page.js", JS),
    asset!("views/parts.js", JS),
    asset!("views/peers.js", JS),
    asset!("views/revenue.js", JS),
    asset!("views/security.js", JS),
    asset!("views/selling.js", JS),
    asset!("views/sign-in.js", JS),
    asset!("views/status.js", JS),
    asset!("views/summary.js", JS),
    asset!("views/timeline.js", JS),
    asset!("views/transfers.js", JS),
    asset!("views/wallet.js", JS),
];
