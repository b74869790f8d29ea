/* The state of the model, and the terms in which the steps and the properties are written.
 *
 *   node:  PAYER ------- 1 ------- 2 ------- PAYEE
 *   hop:            0         1         2
 *
 * Hop h is the ledger between nodes h and h + 1. So node n has hop n - 1 on its left and hop n on
 * its right. There are no queues: a message is a fact that its receiver may act on at any later
 * time, or never. A liar has no state, since it may do whatever the existing signatures allow. */

#define PAYER 0
#define PAYEE 3
#define NODES 4
#define HOPS  3
#define DUST  1 /* A gain that may not be worth the gas of a claim (rule 21). */
#define NONE  9 /* In place of an amount: there is none yet. */
#ifndef SIZE
#define SIZE  2 /* The channel's size. Amounts run from 0 to SIZE. */
#endif

/* Chosen once, at the start */
bool lies[NODES];
bool peaceful; /* Nobody lies, and nobody goes to the chain. */

/* What each honest node has stored */
bool signed_turn_1[NODES];
bool unwinding[NODES];   /* It has told its left that it is owed nothing. */
byte voucher[NODES];     /* The voucher that it can claim with. */
byte owed[NODES];        /* What it must get from its left. */
bool saw_window[NODES];
byte written_off[NODES]; /* What it chose to give up, to save gas (rule 21). */
byte issued;             /* The payer's highest voucher. Every lower one exists too. */

/* Each hop */
byte cash_out[HOPS] = NONE; /* The amount in the right party's CashOut. */
byte accepted[HOPS] = NONE; /* The amount in the left party's CashOutAccepted. */
byte removal[HOPS] = NONE;  /* What the removal that the leader has signed pays to the right. */
byte follower[HOPS] = NONE; /* The node whose countersignature that removal waits for. */
bool cosigned[HOPS];        /* The honest parties take the removal to be done. */
bool removed[HOPS];         /* It is done: no state with the guarantee can be finalised. */

/* The payment channel on chain. After Ended, a challenge with the window's total finalises it.
 * Only a final state can intervene, so without one the two steps are taken together. */
#define NotBegun  0
#define Open      1
#define Ended     2
#define Finalised 3
byte window = NotBegun;
byte total;

/* The final state, if anyone signs one */
byte final = NONE;
bool signed_final[NODES];
bool holds_final[NODES]; /* It got all the signatures in time to conclude with them. */

#define honest(n) (!lies[n])
#define is_hub(n) (n != PAYER && n != PAYEE)

#define has_signed(what, n) (what[n] || lies[n])
#define signed_by_all(what) \
  (has_signed(what, 0) && has_signed(what, 1) && has_signed(what, 2) && has_signed(what, 3))
#define stated         (cash_out[PAYEE - 1] != NONE)
#define payee_signed(x) (lies[PAYEE] || cash_out[PAYEE - 1] == x)

/* A node's view lags: it may act as if there were no window while one is open. If a whole window
 * has passed unseen, the node has not read the chain for so long that it knows it is blind. */
#define window_over   (window == Ended || window == Finalised)
#define blind(n)      (window_over && !saw_window[n])
#define can_see(n)    (!blind(n) || OFF(NothingWhileBlind))
#define undisputed(n) (!saw_window[n] && can_see(n))

/* What each hop pays to its right. Until its guarantee is removed, a ledger can go to the chain at
 * any moment, and then pays the channel's total. So that needs no step of its own: the properties
 * count every such ledger as having gone there. */
#define settled    (window == Finalised)
#define decided(h) (removed[h] || settled)
#define paid(h)    (removed[h] -> removal[h] : total)
