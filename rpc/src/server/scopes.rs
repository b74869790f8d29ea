//! Which scopes may call each method. `admin` may call them all.

use crate::Scope::{self, Admin, Pay, Read, Receive};

const ANY: &[Scope] = &[Read, Receive, Pay];

/// The engine narrows those for both `pay` and `receive` to the side of the channel that the
/// scope is for, and leaves `force` to `admin`.
pub fn listed_scopes(method: &str) -> Option<&'static [Scope]> {
    Some(match method {
        "nitro_pay"
        | "nitro_createVoucher"
        | "nitro_signRequest"
        | "nitro_authorize"
        | "nitro_createPaymentChannel" => &[Pay],

        "nitro_receiveVoucher" | "nitro_charge" | "nitro_finishCharge" => &[Receive],

        "nitro_refund" | "nitro_closePaymentChannel" | "nitro_cancelObjective" => &[Receive, Pay],

        "rpc.discover"
        | "nitro_getInfo"
        | "nitro_getAccess"
        | "nitro_getPaymentChannel"
        | "nitro_listPaymentChannels"
        | "nitro_getObjective"
        | "nitro_waitObjective" => ANY,

        "nitro_quoteChannel" => &[Read, Pay],

        // A seller names its hubs to buyers, and looks up what they have paid for.
        "nitro_listLedgerChannels" | "nitro_listPayments" => &[Read, Receive],

        "nitro_getLedgerChannel"
        | "nitro_listObjectives"
        | "nitro_listPeers"
        | "nitro_getTerms"
        | "nitro_requestTerms"
        | "nitro_getBalance"
        | "nitro_getEarnings"
        | "nitro_getTransfer"
        | "nitro_subscribe"
        | "nitro_unsubscribe" => &[Read],

        "nitro_connectPeer"
        | "nitro_createLedgerChannel"
        | "nitro_closeLedgerChannel"
        | "nitro_depositToLedger"
        | "nitro_withdrawFromLedger"
        | "nitro_setTerms"
        | "nitro_sendFromWallet"
        | "nitro_createToken"
        | "nitro_listTokens"
        | "nitro_revokeToken" => &[Admin],

        _ => return None,
    })
}

/// A method that the table lacks is for `admin` alone.
pub(super) fn of(method: &str) -> &'static [Scope] {
    listed_scopes(method).unwrap_or(&[Admin])
}
