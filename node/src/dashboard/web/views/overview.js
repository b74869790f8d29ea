/** @import { Session } from '../session.js' */
/** @import { Chart } from './chart.js' */

import { approvals } from './approvals.js';
import { channels } from './channels.js';
import { chart } from './chart.js';
import { disputes } from './disputes.js';
import { ledgers } from './ledgers.js';
import { activity, running } from './objectives.js';
import { columns } from './parts.js';
import { peers } from './peers.js';
import { status } from './status.js';
import { summary } from './summary.js';

/** @type {Chart} */
const PAYMENTS = {
  name: 'Payments',
  series: [
    { name: 'Sent', kind: 'sent', of: ({ sent }) => sent },
    { name: 'Received', kind: 'received', of: ({ received }) => received },
  ],
};

/** @param {Session} session */
export function overview(session) {
  const [liveLedgers, liveChannels] = [session.state.ledgers.live(), session.state.channels.live()];
  const disputed = [...liveLedgers, ...liveChannels].filter(({ status }) => status === 'Disputed');
  return [
    status(session),
    disputes(session, disputed),
    approvals(session),
    summary(session),
    columns(
      [ledgers(session, liveLedgers), channels(session, liveChannels), chart(session, PAYMENTS)],
      [running(session), peers(session, liveLedgers), activity(session)],
    ),
  ];
}
