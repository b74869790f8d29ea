/* The rules that the model relies on. `spin -DWITHOUT=Name` takes one out.
 * Numbers refer to docs/protocol.md. scripts/check-model reads the names from this file. */

mtype = {
  /* The payment app */
  ClaimNeedsTurn1,       /* A claim needs turn 1, signed by all. */
  ClaimNeedsVoucher,     /* A claim needs the payer's voucher. */
  ClaimOnlyRaises,       /* No claim lowers the window's total. */
  ClaimOnlyInWindow,     /* No claim counts after the window has ended. */

  /* Payer and payee */
  NoFinalState,          /* 1: Nobody signs a final state. */
  NoVoucherInDispute,    /* 4: The payee counts no voucher once it has seen the window. */
  NoVoucherOnceStated,   /* 6: Nor once it has stated what it is owed. */
  PayerChecksVoucher,    /* 6: One of the payer's own vouchers covers a cash-out. */
  StatementIsChecked,    /* 6: The payee has signed a cash-out's amount. */

  /* Cash-out at a hub */
  HubChecksTurn1,        /* 18: A cash-out comes with the whole turn 1. */
  HubChecksVoucher,      /* 18: It comes with a voucher that covers it. */
  HubChecksWindow,       /* 18: No window has begun, or its total covers the cash-out. */
  LeftStillStands,       /* 18: No removal of the left guarantee is signed or offered. */
  NothingWhileBlind,     /* 18: A blind node accepts no cash-out, and counts no voucher. */
  OneCashOut,            /* 18: A second cash-out does not replace the first. */
  HubPassesCashOut,      /* 19: A hub passes a cash-out to its left. */
  PassOnceCosigned,      /* 19: It does so only once the right removal is co-signed. */
  PassSameAmount,        /* 19: And only if that removal paid the cash-out's amount. */

  /* The window */
  ClaimUntilCosigned,    /* 20: A node claims even if it has proposed its left removal. */
  TotalOnlyOnceEnded,    /* 20: A removal goes by the window's total only after its end. */

  /* Ledgers */
  NoUpdateInDispute,     /* 9: A follower countersigns nothing on a disputed ledger. */
  NoLateCountersign,     /* 9: A leader does not rely on a countersignature that arrives then. */
  AwaitAccepted,         /* A leader on the right waits for CashOutAccepted. */
  CashOutOutlivesWindow, /* A follower signs an agreed cash-out even after the window. */
  TotalDespiteCashOut,   /* A follower signs for the window's total even after a cash-out. */

  /* Unwinding */
  PayeeUnwindsUnopened,  /* The payee unwinds only a channel that never opened there. */
  HubUnwindsRightFirst,  /* A hub that has signed turn 1 waits for its right removal at zero. */
  NoTurn1OnceUnwinding,  /* A node that unwinds never signs turn 1. */

  /* Only with -DFINAL_STATES, where honest nodes do sign final states */
  FinalCapsCashOut,      /* A hub accepts no cash-out above a final state that it has signed. */
  FinalCoversOwed,       /* Nobody signs a final state below what it is owed. */
  FinalOutranksWindow    /* A signer goes by the window's total only once that is finalised. */
};

#ifndef WITHOUT
#define WITHOUT 0
#endif
#ifndef FINAL_STATES
#define FINAL_STATES 0
#endif

/* Rule 21 lets a node give up less than the gas would cost. The variant omits it, to stay small. */
#define WRITE_OFFS (!FINAL_STATES)

#define ON(rule)  (WITHOUT != rule)
#define OFF(rule) (WITHOUT == rule)
