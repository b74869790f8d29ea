#!/usr/bin/env node
// Compiles contracts/ into node/chain/bytecode/. With --check it writes nothing, and fails unless
// the committed bytecode is exactly what the sources compile to.

import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const SOLC = 'solc@0.8.17';
const SOLC_SHA512 =
  'Dtidk2XtTTmkB3IKdyeg6wLYopJnBVxdoykN8oP8VY3PQjN16BScYoUJTXFm2OP7P0hXNAqWiJNmmfuELtLf8g==';
const SOURCES = ['BatchReader.sol', 'ClaimApp.sol', 'PaymentApp.sol', 'test/Fixtures.sol'];
const SETTINGS = {
  optimizer: { enabled: true, runs: 200 },
  evmVersion: 'london',
  // Nodes refuse any other code at the app's address, so a comment must not change it.
  metadata: { bytecodeHash: 'none' },
  outputSelection: { '*': { '*': ['evm.bytecode.object', 'evm.deployedBytecode.object'] } },
};

const contracts = fileURLToPath(new URL('../contracts', import.meta.url));
const bytecode = fileURLToPath(new URL('../node/chain/bytecode', import.meta.url));

function loadCompiler() {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'nitro-solc-'));
  try {
    execFileSync('npm', ['pack', '--loglevel=error', '--ignore-scripts', SOLC], { cwd });
    const tarball = path.join(cwd, fs.readdirSync(cwd)[0]);
    const found = createHash('sha512').update(fs.readFileSync(tarball)).digest('base64');
    if (found !== SOLC_SHA512) throw new Error(`${SOLC} has sha512 ${found}, not the pinned one`);
    execFileSync('tar', ['xzf', tarball, 'package/soljson.js', 'package/package.json'], { cwd });
    const solc = createRequire(import.meta.url)(path.join(cwd, 'package/soljson.js'));
    return solc.cwrap('solidity_compile', 'string', ['string', 'number', 'number']);
  } finally {
    fs.rmSync(cwd, { recursive: true });
  }
}

/** The text of each file of node/chain/bytecode, by name. */
function compile() {
  const source = (name) => [name, { content: fs.readFileSync(path.join(contracts, name), 'utf8') }];
  const sources = Object.fromEntries(SOURCES.map(source));
  const input = JSON.stringify({ language: 'Solidity', sources, settings: SETTINGS });
  const output = JSON.parse(loadCompiler()(input, 0, 0));
  if (output.errors) throw new Error(output.errors.map((e) => e.formattedMessage).join('\n'));

  const files = new Map();
  for (const [name, { evm }] of Object.values(output.contracts).flatMap(Object.entries)) {
    if (evm.bytecode.object) files.set(`${name}.hex`, evm.bytecode.object);
    if (name.endsWith('App')) files.set(`${name}.runtime.hex`, evm.deployedBytecode.object);
  }
  return files;
}

function check(files) {
  const committed = new Map(
    fs.readdirSync(bytecode).map((name) => [name, fs.readFileSync(path.join(bytecode, name))]),
  );
  const names = new Set([...files.keys(), ...committed.keys()]);
  const stale = [...names].filter((n) => files.get(n) !== committed.get(n)?.toString().trim());
  if (stale.length > 0) throw new Error(`the sources do not compile to ${stale.join(', ')}`);
  console.log(`${files.size} bytecode files reproduce`);
}

function write(files) {
  for (const [name, hex] of files) fs.writeFileSync(path.join(bytecode, name), `${hex}\n`);
}

try {
  const action = new Map([['', write], ['--check', check]]).get(process.argv.slice(2).join(' '));
  if (!action) throw new Error('usage: compile-contracts.mjs [--check]');
  action(compile());
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
