// Runs test/ in a new project that has installed only the packed client. NITRO_BIN names the node.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const source = path.resolve(import.meta.dirname, '..');
const nitro = path.resolve(process.env.NITRO_BIN ?? path.join(source, '../../target/debug/nitro'));
if (!fs.existsSync(nitro))
  throw new Error(`${nitro} is missing: run cargo build, or set NITRO_BIN`);

const project = fs.mkdtempSync(path.join(os.tmpdir(), 'nitro-client-'));
const env = { ...process.env, NITRO_BIN: nitro };
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, env, stdio: 'inherit' });
try {
  run(source, 'npm', 'pack', '--loglevel=warn', '--pack-destination', project);
  const [tarball] = fs.readdirSync(project);
  const { devDependencies } = JSON.parse(fs.readFileSync(path.join(source, 'package.json')));
  const tools = Object.entries(devDependencies)
    .filter(([name]) => !/eslint|typescript|globals/.test(name))
    .map(([name, version]) => `${name}@${version}`);
  fs.writeFileSync(path.join(project, 'package.json'), '{"type": "module"}');
  run(
    project,
    'npm',
    'install',
    '--prefer-offline',
    '--no-audit',
    '--no-fund',
    `./${tarball}`,
    ...tools,
  );

  fs.cpSync(path.join(source, 'test'), project, { recursive: true });
  run(project, process.execPath, path.join(source, 'node_modules/typescript/bin/tsc'));
  const tests = fs
    .readdirSync(path.join(project, 'out'))
    .filter((file) => file.endsWith('.test.js'));
  const flags = [
    '--test',
    '--test-reporter=spec',
    '--test-timeout=300000',
    ...process.argv.slice(2),
  ];
  run(path.join(project, 'out'), process.execPath, ...flags, ...tests);
} finally {
  fs.rmSync(project, { recursive: true, force: true });
}
