import { App } from 'aws-cdk-lib';
import { InvalidJobError, SailfanError } from '../shared/base/errors.js';
import { environments } from './environments.js';
import { addEnvironment } from './stack.js';

try {
  // Otherwise a refused, half-built stack is still written at exit, with warnings of its own.
  const app = new App({ autoSynth: false });
  const name = String(app.node.tryGetContext('env'));
  if (!Object.hasOwn(environments, name)) {
    const choices = Object.keys(environments).map((each) => `-c env=${each}`);
    throw new InvalidJobError(`Choose an environment of infra/environments.ts: ${choices.join(' or ')}.`);
  }
  addEnvironment(app, name, environments[name]!);
  app.synth();
} catch (error) {
  if (!(error instanceof SailfanError)) throw error;
  console.error(error.message);
  process.exitCode = 2;
}
