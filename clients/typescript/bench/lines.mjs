// How `nitro bench paid` talks to these programs: a line of JSON in, and a line of JSON out.

import { createInterface } from 'node:readline';

/**
 * Gives the first line to `start`, which returns its answer and the handler of the later ones.
 * @param {(settings: any) => Promise<[unknown, (question: any) => Promise<unknown>]>} start
 */
export async function answerLines(start) {
  /** @type {((question: any) => Promise<unknown>) | undefined} */
  let handle;
  for await (const line of createInterface(process.stdin)) {
    let answer;
    if (handle) answer = await handle(JSON.parse(line));
    else [answer, handle] = await start(JSON.parse(line));
    console.log(JSON.stringify(answer));
  }
  process.exit(0);
}
