/* What must hold in every state. From any state the window can still begin and end,
 * so a loss that is only looming is reached as well. */

#define nobody_lies (honest(0) && honest(1) && honest(2) && honest(3))

/* An honest hub gets on its left what it pays on its right, less what it wrote off to save
 * gas. Even that loss must cost someone a window. */
#define hub_whole(n) (lies[n] || !decided(n - 1) || !decided(n) \
  || paid(n - 1) + (window == NotBegun -> 0 : written_off[n]) >= paid(n))

/* An honest payee gets what it is owed, less what it wrote off. */
#define payee_paid (lies[PAYEE] || !decided(PAYEE - 1) \
  || paid(PAYEE - 1) + written_off[PAYEE] >= owed[PAYEE])

/* An honest payer pays at most its highest voucher. */
#define payer_capped (lies[PAYER] || !decided(0) || paid(0) <= issued)

/* Without a window or a final state, it gets back the credit that an honest payee gives back. */
#define credit_returned (lies[PAYER] || lies[PAYEE] || !decided(0) \
  || window != NotBegun || final != NONE || paid(0) <= owed[PAYEE])

/* An honest follower signs what its honest leader has proposed, or can still come to accept it.
 * A final state that arrives during a dispute does jam a ledger, so this is not asked of those. */
#define no_jam(h) (lies[h] || lies[h + 1] || follower[h] == NONE || final != NONE \
  || will_follow(h, follower[h], removal[h]) \
  || follower[h] == h && cash_out[h] == removal[h] \
     && (h == PAYER || !window_over || total >= removal[h]))

/* With no liar and no dispute, the close runs to its end and every hop pays the same. */
#define closed_alike(h) (!peaceful || removed[h] && removal[h] == removal[PAYEE - 1])

/* These are always true. Asserting the opposite makes the verifier name what went wrong. */
bool hub_loses = true, payee_underpaid = true, payer_overpays = true, credit_kept = true,
     ledger_jams = true, close_differs = true;

proctype Properties() {
end:
  if
  :: d_step { !(hub_whole(1) && hub_whole(2))        -> assert(!hub_loses) }
  :: d_step { !payee_paid                            -> assert(!payee_underpaid) }
  :: d_step { !payer_capped                          -> assert(!payer_overpays) }
  :: d_step { !credit_returned                       -> assert(!credit_kept) }
  :: d_step { !(no_jam(0) && no_jam(1) && no_jam(2)) -> assert(!ledger_jams) }
  /* `timeout` is true when no other step is possible. */
  :: timeout && !(closed_alike(0) && closed_alike(1) && closed_alike(2)) -> assert(!close_differs)
  fi
}
