// The entry point for Node alone. It finds the node as the `nitro` command does, and starts it.

import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

import { Client, type ClientOptions, type Target } from './client.js';
import { ConnectionError } from './errors.js';

export * from './index.js';

export interface ConnectOptions extends Partial<ClientOptions> {
  /** The node's data directory. `NITRO_DATA_DIR` or `~/.nitro` by default. */
  dataDir?: string;
}

const START_TIMEOUT_MS = 120_000;

/** Connects to a node. If no URL names it and its directory has a `nitro.toml`, starts it as needed. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  let { url, token, dataDir } = options;
  // An empty option must not fall through to another node, or to its admin token.
  if ([url, token, dataDir].includes(''))
    throw new TypeError("the node's url, token or dataDir is empty");
  // If an option names the data directory, ignore the variables: they may name another node.
  if (dataDir === undefined) {
    url ??= process.env.NITRO_RPC_URL || undefined;
    token ??= process.env.NITRO_TOKEN || undefined;
    dataDir = process.env.NITRO_DATA_DIR || undefined;
  }
  // The default node's token must not go to whatever a URL names.
  if (url && !token && !dataDir)
    throw new TypeError("a URL needs a token or NITRO_TOKEN: it is in the node's admin.token");

  const folder = path.resolve((dataDir ?? '~/.nitro').replace(/^~(?=\/|$)/, () => os.homedir()));
  const canStart = !url && fs.existsSync(path.join(folder, 'nitro.toml'));
  const locate = async (): Promise<Target> => ({
    url: url ?? (await (canStart ? start(folder) : advertised(folder))),
    token: token ?? (await read(folder, 'admin.token', `${folder} has no token`)),
  });
  return Client.locating(locate, canStart, options);
}

/** The URL of the directory's node, once it is ready. `rpc.url` alone may be a killed node's. */
async function start(folder: string): Promise<string> {
  const packaged = fileURLToPath(new URL('../bin/nitro', import.meta.url));
  const binary = process.env.NITRO_BIN || (fs.existsSync(packaged) ? packaged : 'nitro');
  const args = ['start', '--data-dir', folder, '--json'];
  try {
    const starting = promisify(execFile)(binary, args, { timeout: START_TIMEOUT_MS });
    starting.child.stdin?.end();
    return new URL((JSON.parse((await starting).stdout) as { url: string }).url).href;
  } catch (error) {
    const { code, stderr, message } = error as Error & { code?: unknown; stderr?: string };
    // A program without the binary can still use a node that somebody else has started.
    if (code === 'ENOENT' && binary === 'nitro')
      return advertised(folder, ', and nitro is neither on the PATH nor in NITRO_BIN');
    const why = stderr?.trim().replace(/^error: /, '') || message;
    throw new ConnectionError(`the node in ${folder} did not start: ${why}`, undefined, false);
  }
}

function advertised(folder: string, hint = ''): Promise<string> {
  return read(folder, 'rpc.url', `no node is running in ${folder}${hint}`);
}

function read(folder: string, name: string, problem: string): Promise<string> {
  return fs.promises.readFile(path.join(folder, name), 'utf8').catch((error: Error) => {
    throw new ConnectionError(`${problem}: ${error.message}`, undefined, false);
  });
}
