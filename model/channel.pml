/* One payment channel across two hubs, from the signing of turn 1 until every hop has paid.
 * README.md says what is left out.
 *
 * Each process is a set of steps, written `condition -> effect`, and any step whose condition holds
 * may come next. `init` starts a copy for each node n or hop h, and each amount x. A step that has
 * no amount belongs to the copy with x == 0. */

#include "rules.pml"
#include "state.pml"

/* ---- Opening and unwinding ---- */

#define may_unwind(n) (n != PAYER && !unwinding[n] && removal[n - 1] == NONE)
#define owed_nothing(n) (n == PAYEE \
  -> (voucher[n] == 0 && !stated && !signed_final[n] || OFF(PayeeUnwindsUnopened)) \
   : (!signed_turn_1[n] || OFF(HubUnwindsRightFirst) \
      || cosigned[n] && removal[n] == 0 && accepted[n] == NONE))

proctype Opening(byte n) {
end:
  do
  /* The honest node n signs turn 1, or tells its left to remove their guarantee at zero. */
  :: d_step { !signed_turn_1[n] && (!unwinding[n] || OFF(NoTurn1OnceUnwinding)) ->
       signed_turn_1[n] = true }
  :: d_step { may_unwind(n) && owed_nothing(n) ->
       unwinding[n] = true }

  /* The channel is worth less than a window's gas, and the payee has not answered an eviction. Its
   * hub frees the left guarantee at zero. The payee may then settle for zero too. */
  :: d_step { WRITE_OFFS && n == PAYEE - 1 && may_unwind(n) &&
              signed_turn_1[n] && accepted[n] == NONE && undisputed(n) ->
       unwinding[n] = true; written_off[n] = SIZE }
  :: d_step { WRITE_OFFS && n == PAYEE && may_unwind(n) && written_off[n - 1] == SIZE ->
       unwinding[n] = true; written_off[n] = SIZE }
  od
}

/* ---- Payer and payee ---- */

#define payee_open (honest(PAYEE) && signed_by_all(signed_turn_1) \
                    && !unwinding[PAYEE] && !signed_final[PAYEE])

proctype Ends(byte x) {
end:
  do
  /* The payer issues a voucher. */
  :: d_step { x > issued && signed_by_all(signed_turn_1) ->
       issued = x }

  /* The payee counts a voucher. */
  :: d_step { payee_open && voucher[PAYEE] < x && x <= issued &&
              (!stated || OFF(NoVoucherOnceStated)) &&
              (!saw_window[PAYEE] || OFF(NoVoucherInDispute)) && can_see(PAYEE) ->
       voucher[PAYEE] = x; owed[PAYEE] = x }

  /* The payee cashes out for x, and gives the rest back as credit. It passes on its best voucher,
   * or one for exactly x, which the payer may send in a Close at any time. */
  :: d_step { payee_open && !stated && x <= voucher[PAYEE] ->
       cash_out[PAYEE - 1] = x; owed[PAYEE] = x }
  :: d_step { payee_open && !stated && x <= issued && (undisputed(PAYEE) || x <= voucher[PAYEE]) ->
       cash_out[PAYEE - 1] = x; owed[PAYEE] = x; voucher[PAYEE] = x }
  od
}

/* ---- Cash-out at the honest node n, which is the left party of hop n ---- */

#define offered(n, x) ((lies[n + 1] || cash_out[n] == x) \
                       && (x == 0 || payee_signed(x) || OFF(StatementIsChecked)))

#define payer_accepts(x) (x <= issued || OFF(PayerChecksVoucher))

#define hub_accepts(n, x) ( \
     (x == 0 || signed_by_all(signed_turn_1) || OFF(HubChecksTurn1)) \
  && (x <= issued || OFF(HubChecksVoucher)) \
  && (removal[n - 1] == NONE && !unwinding[n] || OFF(LeftStillStands)) \
  && can_see(n) \
  && (!saw_window[n] || total >= x || OFF(HubChecksWindow)) \
  && (!signed_final[n] || x <= final || OFF(FinalCapsCashOut) || OFF(NoFinalState)))

proctype CashOut(byte n, x) {
end:
  do
  /* It stores a CashOut and answers CashOutAccepted. A liar hands over the least voucher it can. */
  :: d_step { offered(n, x) && !cosigned[n] &&
              (accepted[n] == NONE || OFF(OneCashOut) && accepted[n] != x) &&
              (n == PAYER -> payer_accepts(x) : hub_accepts(n, x)) ->
       accepted[n] = x;
       if
       :: is_hub(n) ->
            owed[n] = x;
            voucher[n] = (honest(n + 1) -> voucher[n + 1] : (x <= issued -> x : issued))
       :: else
       fi }

  /* A hub passes the CashOut to its left. */
  :: d_step { is_hub(n) && ON(HubPassesCashOut) && accepted[n] == x &&
              cash_out[n - 1] == NONE && !cosigned[n - 1] &&
              (cosigned[n] && (removal[n] == x || OFF(PassSameAmount)) || OFF(PassOnceCosigned)) ->
       cash_out[n - 1] = x }
  od
}

/* ---- Removing the guarantee of hop h, with x going to the right ---- */

#define by_window(n, x) (total == x \
  && (window_over || window == Open && OFF(TotalOnlyOnceEnded)) \
  && (!signed_final[n] || window == Finalised || OFF(FinalOutranksWindow) || OFF(NoFinalState)))
#define by_final(n, x) (final == x && holds_final[n])
#define by_chain(n, x) (by_window(n, x) || by_final(n, x))

/* What an honest leader proposes. Either party may turn out to be the leader. */
#define left_proposes(h, x) (by_chain(h, x) || accepted[h] == x \
  || x == 0 && (unwinding[h + 1] || lies[h + 1]))
#define right_proposes(h, x) (by_chain(h + 1, x) \
  || cash_out[h] == x && (accepted[h] == x || lies[h] || OFF(AwaitAccepted)) \
  || x == 0 && unwinding[h + 1])

/* What the honest follower n signs. `agreed` is the cash-out that binds it on this hop. */
#define follows(n, agreed, x) ( \
     agreed == x && (!window_over || ON(CashOutOutlivesWindow)) \
  || by_chain(n, x) && (agreed == NONE || agreed == x || ON(TotalDespiteCashOut)))
#define left_follows(h, x)  (follows(h, accepted[h], x) || x == 0)
#define right_follows(h, x) (follows(h + 1, cash_out[h], x) || x == 0 && unwinding[h + 1])
#define will_follow(h, n, x) (n == h -> left_follows(h, x) : right_follows(h, x))

/* The follower countersigns. Without `rule`, that may be too late: the ledger has already been
 * finalised on chain with the state before. Otherwise an honest party now holds the newest state,
 * and answers any challenge with it. */
inline cosign(rule) {
  removal[h] = x; follower[h] = NONE; cosigned[h] = true;
  if
  :: removed[h] = true
  :: OFF(rule)
  fi
}

proctype Ledger(byte h, x) {
end:
  do
  /* An honest leader signs a removal. It signs no other while that one is in flight. */
  :: d_step { removal[h] == NONE && honest(h) && left_proposes(h, x) ->
       removal[h] = x; follower[h] = h + 1 }
  :: d_step { removal[h] == NONE && honest(h + 1) && right_proposes(h, x) ->
       removal[h] = x; follower[h] = h }

  /* An honest follower countersigns it. */
  :: atomic { removal[h] == x && !cosigned[h] && honest(follower[h]) &&
              will_follow(h, follower[h], x) ->
       cosign(NoUpdateInDispute) }

  /* A lying follower withholds its countersignature, and shows it when it likes, if ever. */
  :: atomic { removal[h] == x && !cosigned[h] && lies[follower[h]] ->
       cosign(NoLateCountersign) }

  /* A lying leader proposes anything that its follower will sign. */
  :: atomic { removal[h] == NONE &&
              (lies[h] && right_follows(h, x) || lies[h + 1] && left_follows(h, x)) ->
       cosign(NoUpdateInDispute) }
  od
}

/* ---- The claim window ---- */

#define turn_1_shown (signed_by_all(signed_turn_1) || OFF(ClaimNeedsTurn1))
#define left_stands(n) (!cosigned[n - 1] && (removal[n - 1] == NONE || ON(ClaimUntilCosigned)))
#define must_claim(n) (n != PAYER && total < owed[n] && left_stands(n))

/* The one assumption about time: a node with something to lose acts once before the window ends. */
#define had_its_turn(n) (saw_window[n] || !must_claim(n) && !holds_final[n])

/* A final state settles the channel at once. It has bound every honest node since that node signed
 * it, so a node that learns of this late can do nothing more than one that knows. */
inline conclude() {
  window = Finalised; total = final;
  saw_window[1] = honest(1); saw_window[2] = honest(2); saw_window[PAYEE] = honest(PAYEE);
  holds_final[1] = false; holds_final[2] = false; holds_final[PAYEE] = false
}

proctype Chain(byte x) {
end:
  do
  /* Any participant begins the window. */
  :: d_step { x == 0 && !peaceful && window == NotBegun ->
       window = Open }

  /* Anyone may claim with any voucher that exists. */
  :: d_step { turn_1_shown &&
              (window == Open || window_over && OFF(ClaimOnlyInWindow)) &&
              (x <= issued || OFF(ClaimNeedsVoucher)) &&
              (x > total || x < total && OFF(ClaimOnlyRaises)) ->
       total = x }

  /* The window ends, and a challenge finalises its total. */
  :: d_step { x == 0 && window == Open &&
              had_its_turn(1) && had_its_turn(2) && had_its_turn(PAYEE) ->
       window = (final == NONE -> Finalised : Ended) }
  :: d_step { x == 0 && window == Ended ->
       window = Finalised }

  /* Anyone may conclude with a final state that all have signed. */
  :: d_step { final == x && signed_by_all(signed_final) && !peaceful && !settled ->
       conclude() }
  od
}

/* The honest node n sees the window. It concludes or claims, or else writes dust off. */
proctype Watch(byte n) {
end:
  do
  :: d_step { window != NotBegun && !saw_window[n] ->
       saw_window[n] = true;
       if
       :: window == Open && holds_final[n] -> conclude()
       :: window == Open && !holds_final[n] && must_claim(n) &&
          turn_1_shown && voucher[n] > total -> total = voucher[n]
       :: else
       fi }
  :: d_step { WRITE_OFFS && window == Open && !saw_window[n] && !holds_final[n] &&
              must_claim(n) && owed[n] - total == DUST && written_off[n] == 0 ->
       saw_window[n] = true; written_off[n] = DUST }
  od
}

/* ---- Final states, which run only with FINAL_STATES or without NoFinalState ---- */

/* They sign from left to right, and all for one amount, since signatures for different amounts
 * could never be used. */
#define next_to_sign(n) ((n < 1 || has_signed(signed_final, 0)) \
  && (n < 2 || has_signed(signed_final, 1)) && (n < 3 || has_signed(signed_final, 2)))

proctype Final(byte n, x) {
end:
  do
  :: d_step { (final == NONE || final == x) && !signed_final[n] && next_to_sign(n) &&
              signed_turn_1[n] && !unwinding[n] && undisputed(n) &&
              (n != PAYER || x <= issued) && (n != PAYEE || !stated) &&
              (x >= owed[n] || OFF(FinalCoversOwed)) ->
       final = x; signed_final[n] = true }

  /* It receives all the signatures, and may remove its guarantees by them. */
  :: d_step { n != PAYER && final == x && signed_by_all(signed_final) &&
              !holds_final[n] && undisputed(n) ->
       holds_final[n] = true }
  od
}

#include "properties.pml"

init {
  byte n, x;
  atomic {
    for (n : PAYER .. PAYEE) {
      if
      :: lies[n] = true
      :: lies[n] = false
      fi
    }
    if
    :: nobody_lies && !FINAL_STATES -> peaceful = true
    :: true
    fi;
    issued = (lies[PAYER] -> SIZE : 0);

    run Properties();
    for (x : 0 .. SIZE) {
      run Ends(x);
      run Chain(x)
    }
    for (n : PAYER .. PAYEE) {
      if :: honest(n) -> run Opening(n) :: else fi;
      if :: honest(n) && n != PAYER -> run Watch(n) :: else fi;
      for (x : 0 .. SIZE) {
        if :: n != PAYEE && honest(n) -> run CashOut(n, x) :: else fi;
        if :: n != PAYEE && (honest(n) || honest(n + 1)) -> run Ledger(n, x) :: else fi;
        if :: honest(n) && (FINAL_STATES || OFF(NoFinalState)) -> run Final(n, x) :: else fi
      }
    }
  }
}
